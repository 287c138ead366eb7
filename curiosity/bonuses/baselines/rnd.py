"""RND: Burda et al. (2019), Exploration by random network distillation."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...transitions import Transitions
from ..base import NetworkBonus, scatter_kinks, squared_error


@dataclass(eq=False, kw_only=True)
class RND(NetworkBonus):
    """mean (f(s') - g(s'))^2: the error of a network f that learns to copy a frozen random network g."""

    learning_rate: float = 1e-2  # a slow f errs by how it started, more than by where it has not been

    def build(self) -> None:
        self.target, self.predictor = scatter_kinks(self.new_encoder()), scatter_kinks(self.new_encoder())

    def error(self, obs: Array) -> Array:
        x = self.observations.standardize(obs)
        return squared_error(self.predictor.infer(x), self.target.infer(x))

    def score(self, batch: Transitions) -> Array:
        return self.error(batch.next_obs)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        x = self.observations.standardize(batch.next_obs)
        return {"distillation_loss": mse_loss(self.predictor(x), self.target.tensor(self.target.infer(x)))}
