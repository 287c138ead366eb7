"""AMA: Mavor-Parker et al. (2022), How to stay curious while avoiding noisy TVs."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...common.arrays import Array
from ...common.validation import Flag, Positive
from ...transitions import Transitions
from .dynamics import ForwardBonus, gaussian, gaussian_loss


@dataclass(eq=False, kw_only=True)
class AMA(ForwardBonus):
    """mean (error^2 - predicted variance): the error that noise does not explain.

    Args:
        penalty: On the log variance. The variance settles at the mean squared error over `penalty`.
        clip: Whether each feature pays at least 0, as in the authors' MiniGrid runs.
    """

    state_keys = ("model",)

    replay_ratio: Positive = 8.0  # until the variance is learned, noise pays as any error does
    penalty: Positive = 1.0
    clip: Flag = False

    def build(self) -> None:
        self.model = self.observation_network(self.input_size, 2 * self.problem.obs_size)

    def score(self, batch: Transitions) -> Array:
        mean, variance = gaussian(self.model.infer(self.query(batch)))
        excess = (mean - self.change(batch)) ** 2 - variance
        return (np.maximum(excess, 0) if self.clip else excess).mean(1)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        output = self.model(self.query(batch))
        return {"forward_loss": gaussian_loss(output, self.model.tensor(self.change(batch)), self.penalty)}
