"""NovelD: Zhang et al. (2021), A simple yet effective exploration criterion."""

from dataclasses import dataclass

import numpy as np

from ...common.arrays import Array
from ...common.validation import Positive
from ...transitions import Transitions
from ..episodic.memory import Counts
from .rnd import RND


class FirstVisits(Counts):
    def visit(self, batch: Transitions) -> Array:
        return (super().visit(batch) == 1).astype(np.float64)


@dataclass(eq=False, kw_only=True)
class NovelD(RND):
    """max(n(s') - alpha n(s), 0) on an episode's first visit to s', where n is the norm of RND's residual.

    Args:
        alpha: The share of the old state's novelty that the new one must exceed.
        resolution: The width of a counted cell, in standard deviations of each feature.
    """

    learning_rate: Positive = 1e-3
    alpha: Positive = 0.5
    resolution: Positive = 0.1

    def build(self) -> None:
        # A rise in novelty gains nothing from RND's spread biases and fast learning.
        self.target, self.predictor = self.new_encoder(), self.new_encoder()

    def score(self, batch: Transitions) -> Array:
        norms = np.sqrt(self.latent * self.error(np.concatenate((batch.before, batch.after))))
        return np.maximum(norms[len(batch) :] - self.alpha * norms[: len(batch)], 0)

    def episodic(self, n_envs: int) -> Counts:
        return FirstVisits(n_envs, self.observations, self.resolution)
