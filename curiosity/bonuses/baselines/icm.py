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
        predicted = self.model.infer(self.inputs(self.embed(batch.before), batch))
        return squared_error(predicted, self.embed(batch.after))

    def latent_losses(self, before: Tensor, after: Tensor, action: Array) -> dict[str, Tensor]:
        inputs = torch.cat((before, self.model.tensor(self.actions.standardize(action))), 1)
        error = mse_loss(self.model(inputs), after)
        return super().latent_losses(before, after, action) | {"forward_loss": self.forward_weight * error}
