"""LPM: learning progress monitoring (ICLR 2026, arXiv 2509.25438)."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...common.validation import Count, NonNegative, Positive
from ...transitions import Transitions
from ..base import squared_error
from .dynamics import ForwardBonus


@dataclass(eq=False, kw_only=True)
class LPM(ForwardBonus):
    """g(s, a) - log(mean error^2), where g predicts the log errors that earlier forward models made.

    The window is the paper's queue of errors: the bonus is 0 until it is full.

    Args:
        prior_weight: How strongly g expects an untrained model's error away from the queue. At 0, as in the
            paper, it expects the small errors of known places there too, and so a new place is punished.
    """

    state_keys = ("model", "error_model", "queue")

    memory: Count = 8192
    learning_rate: Positive = 3e-3
    batch_size: Count = 256
    replay_ratio: Positive = 4.0
    prior_weight: NonNegative = 0.5

    def build(self) -> None:
        self.model = self.observation_network(self.input_size, self.problem.obs_size)
        self.error_model = self.observation_network(self.input_size, 1)
        self.queue = np.zeros((self.memory, 1), np.float32)

    def log_error(self, query: Array, batch: Transitions) -> Array:
        return np.log(squared_error(self.model.infer(query), self.change(batch)) + 1e-8)

    def score(self, batch: Transitions) -> Array:
        if self.observations.count < self.memory:
            return np.zeros(len(batch))
        query = self.query(batch)
        return self.error_model.infer(query)[:, 0] - self.log_error(query, batch)

    def remember(self, batch: Transitions) -> Array:
        rows = super().remember(batch)
        self.queue[rows, 0] = self.log_error(self.query(batch), batch)
        return rows

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        rows = self.rng.integers(len(self.window), size=len(batch))
        query = self.query(batch)
        # Another observation, mirrored through each. An untrained model errs by 1, whose log is 0.
        beyond, state = query.copy(), slice(-self.problem.action_size)
        beyond[:, state] += query[:, state] - np.roll(query[:, state], 1, 0)
        expected, prior = self.error_model(np.concatenate((self.query(self.window[rows]), beyond))).chunk(2)
        return {
            "forward_loss": mse_loss(self.model(query), self.model.tensor(self.change(batch))),
            "error_loss": mse_loss(expected, self.model.tensor(self.queue[rows])),
            "prior_loss": self.prior_weight * prior.square().mean(),
        }
