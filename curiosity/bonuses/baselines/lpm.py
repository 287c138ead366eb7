"""LPM: learning progress monitoring (ICLR 2026, arXiv 2509.25438), in the paper's form."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...common.validation import Count
from ...transitions import Transitions
from ..base import squared_error
from .dynamics import ForwardBonus


@dataclass(eq=False, kw_only=True)
class LPM(ForwardBonus):
    """g(s, a) - log(mean error^2), where g predicts the log errors that earlier forward models made.

    The window is the paper's queue of errors: the bonus is 0 until it is full.
    """

    state_keys = ("model", "error_model", "queue")

    memory: Count = 2048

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
        expected = self.error_model(self.query(self.window[rows]))
        return {
            "forward_loss": mse_loss(self.model(self.query(batch)), self.model.tensor(self.change(batch))),
            "error_loss": mse_loss(expected, self.model.tensor(self.queue[rows])),
        }
