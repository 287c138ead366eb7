"""AMA: Mavor-Parker et al. (2022), How to stay curious while avoiding noisy TVs."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...common.arrays import Array
from ...common.validation import Positive
from ...transitions import Transitions
from .dynamics import ForwardBonus, gaussian, gaussian_loss


@dataclass(eq=False, kw_only=True)
class AMA(ForwardBonus):
    """mean max(error^2 - predicted variance, 0): the error that noise does not explain.

    Args:
        penalty: On the log variance. The variance settles at the mean squared error over `penalty`.
    """

    state_keys = ("model",)

    penalty: Positive = 0.1

    def build(self) -> None:
        self.model = self.observation_network(self.input_size, 2 * self.problem.obs_size)

    def score(self, batch: Transitions) -> Array:
        mean, variance = gaussian(self.model.infer(self.query(batch)))
        return np.maximum((mean - self.change(batch)) ** 2 - variance, 0).mean(1)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        output = self.model(self.query(batch))
        return {"forward_loss": gaussian_loss(output, self.model.tensor(self.change(batch)), self.penalty)}
