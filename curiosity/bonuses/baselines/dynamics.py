"""Bases for bonuses that model the dynamics: backwards to the action, or forwards to the change."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...common.moments import Moments
from ...encoding.problem import Problem
from ...transitions import Transitions
from ..base import NetworkBonus

LOG_VARIANCE_BOUND = 8.0


class InverseBonus(NetworkBonus):
    """Learns an embedding from which the action between two observations can be told.

    Its score is 1, for subclasses whose whole reward is episodic.
    """

    state_keys: ClassVar[tuple[str, ...]] = ("encoder", "inverse")

    def build(self) -> None:
        self.encoder = self.new_encoder()
        self.inverse = self.network(2 * self.latent, self.problem.action_size)

    def embed(self, obs: Array) -> Array:
        return self.encoder.infer(self.observations.standardize(obs))

    def score(self, batch: Transitions) -> Array:
        return np.ones(len(batch))

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        both = self.observations.standardize(np.concatenate((batch.obs, batch.next_obs)))
        before, after = self.encoder(both).chunk(2)
        return self.latent_losses(before, self.encoder.tensor(self.actions.standardize(batch.action)), after)

    def latent_losses(self, before: Tensor, action: Tensor, after: Tensor) -> dict[str, Tensor]:
        return {"inverse_loss": mse_loss(self.inverse(torch.cat((before, after), 1)), action)}


@dataclass(eq=False, kw_only=True)
class ForwardBonus(NetworkBonus):
    """Predicts each feature's change, in standard deviations of that change."""

    state_keys: ClassVar[tuple[str, ...]] = ("changes",)

    def setup(self, problem: Problem) -> None:
        self.changes = Moments(problem.obs_size)
        self.input_size = problem.obs_size + problem.action_size
        super().setup(problem)

    def observe(self, batch: Transitions) -> None:
        super().observe(batch)
        self.changes.update(batch.next_obs - batch.obs)

    def query(self, batch: Transitions) -> Array:
        return self.inputs(self.observations.standardize(batch.obs), batch)

    def change(self, batch: Transitions) -> Array:
        return self.changes.standardize(batch.next_obs - batch.obs)


def gaussian(output: Array) -> tuple[Array, Array]:
    """Reads a network's output as means and variances."""
    size = output.shape[-1] // 2
    return output[..., :size], np.exp(LOG_VARIANCE_BOUND * np.tanh(output[..., size:] / LOG_VARIANCE_BOUND))


def gaussian_loss(output: Tensor, target: Tensor, penalty: float = 1.0) -> Tensor:
    """The mean of error^2 / variance + penalty * log variance, with `output` read as in `gaussian`."""
    mean, raw = output.chunk(2, -1)
    log_precision = -LOG_VARIANCE_BOUND * torch.tanh(raw / LOG_VARIANCE_BOUND)
    return ((mean - target).square() * log_precision.exp()).mean() - penalty * log_precision.mean()
