"""Disagreement: Pathak et al. (2019), Self-supervised exploration via disagreement."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from ...common.arrays import Array
from ...common.validation import Count
from ...transitions import Transitions
from .dynamics import EmbeddingBonus


@dataclass(eq=False, kw_only=True)
class Disagreement(EmbeddingBonus):
    """The variance across an ensemble of forward models, averaged over a frozen random embedding.

    Args:
        members: The ensemble's size. Each member learns from its own resample of each batch.
    """

    state_keys = ("ensemble",)

    members: Count = 5

    def build(self) -> None:
        super().build()
        self.ensemble = self.new_ensemble(self.latent + self.problem.action_size, self.latent, self.members)

    def score(self, batch: Transitions) -> Array:
        predictions = self.ensemble.infer(self.inputs(self.embed(batch.before), batch))
        deviations = predictions - predictions.sum(0) / self.members
        return np.vecdot(deviations, deviations).sum(0) / (self.members * self.latent)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        rows = self.bootstrap(len(batch), self.members)
        predictions = self.ensemble(self.inputs(self.embed(batch.before), batch)[rows])
        target = self.ensemble.tensor(self.embed(batch.after)[rows])
        return {"forward_loss": mse_loss(predictions, target)}
