"""Ensemble information gain: Sukhija et al. (2025), MaxInfoRL, with learned noise."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...common.arrays import Array
from ...common.validation import Count, Plural, Positive
from ...transitions import Transitions
from .dynamics import ForwardBonus, gaussian, gaussian_loss


@dataclass(eq=False, kw_only=True)
class InformationGain(ForwardBonus):
    """mean log(1 + EU / AU): the variance of an ensemble's means over the mean of its variances.

    Args:
        members: The ensemble's size.
    """

    state_keys = ("ensemble",)

    learning_rate: Positive = 3e-3
    batch_size: Count = 256
    replay_ratio: Positive = 8.0  # until the members agree on its mean, noise pays as information
    members: Plural = 5

    def build(self) -> None:
        self.ensemble = self.observation_network(self.input_size, 2 * self.problem.obs_size, self.members)

    def score(self, batch: Transitions) -> Array:
        means, variances = gaussian(self.ensemble.infer(self.query(batch)))
        return np.log1p(means.var(0) / variances.mean(0)).mean(1)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        output = self.ensemble(self.query(batch))
        return {"forward_loss": gaussian_loss(output, self.ensemble.tensor(self.change(batch)))}
