"""RND: Burda et al. (2019), Exploration by random network distillation."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...common.validation import Positive
from ...transitions import Transitions
from ..base import NetworkBonus, spread_biases, squared_error


@dataclass(eq=False, kw_only=True)
class RND(NetworkBonus):
    """mean (f(s') - g(s'))^2: the error of a network f that learns to copy a frozen random network g."""

    state_keys: ClassVar[tuple[str, ...]] = ("target", "predictor")
    uses_pixels = True

    learning_rate: Positive = 1e-2  # a slow f errs by how it started, more than by where it has not been

    def build(self) -> None:
        self.target, self.predictor = spread_biases(self.new_encoder()), spread_biases(self.new_encoder())

    def error(self, obs: Array) -> Array:
        x = self.standardize(obs)
        return squared_error(self.predictor.infer(x), self.target.infer(x))

    def score(self, batch: Transitions) -> Array:
        return self.error(batch.after)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        x = self.standardize(batch.after)
        return {"distillation_loss": mse_loss(self.predictor(x), self.target.tensor(self.target.infer(x)))}
