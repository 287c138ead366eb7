"""ICM: Pathak et al. (2017), Curiosity-driven exploration by self-supervised prediction."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...common.validation import Positive
from ...transitions import Transitions
from ..base import squared_error
from .dynamics import InverseBonus


@dataclass(eq=False, kw_only=True)
class ICM(InverseBonus):
    """mean (f(phi(s), a) - phi(s'))^2: the error of a forward model in a learned embedding.

    Args:
        forward_weight: Of the forward loss, against 1 for the inverse loss.
    """

    state_keys = ("model",)

    forward_weight: Positive = 0.25

    def build(self) -> None:
        super().build()
        self.model = self.network(self.latent + self.problem.action_size, self.latent)

    def score(self, batch: Transitions) -> Array:
        predicted = self.model.infer(self.inputs(self.embed(batch.obs), batch))
        return squared_error(predicted, self.embed(batch.next_obs))

    def latent_losses(self, before: Tensor, action: Tensor, after: Tensor) -> dict[str, Tensor]:
        error = mse_loss(self.model(torch.cat((before, action), 1)), after)
        return super().latent_losses(before, action, after) | {"forward_loss": self.forward_weight * error}
