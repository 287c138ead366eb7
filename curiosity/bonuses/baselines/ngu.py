"""NGU: Badia et al. (2020), Never give up."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...common.arrays import Array
from ...common.moments import Moments
from ...common.validation import Positive
from ...transitions import Transitions
from .pseudo_counts import PseudoCounts
from .rnd import RND


@dataclass(eq=False, kw_only=True)
class NGU(PseudoCounts, RND):
    """Episodic pseudo-counts, times 1 + RND's standardised error, clipped to [1, limit].

    Args:
        limit: The most that the lifelong factor can be.
    """

    state_keys = ("errors",)

    limit: Positive = 5.0

    def build(self) -> None:
        PseudoCounts.build(self)
        RND.build(self)
        self.errors = Moments(1, horizon=4096)

    def score(self, batch: Transitions) -> Array:
        surprise = (self.error(batch.after) - self.errors.mean) * self.errors.precision
        return np.minimum(1 + np.maximum(surprise, 0), self.limit)

    def observe(self, batch: Transitions) -> None:
        super().observe(batch)
        self.errors.update(self.error(batch.after)[:, None])

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        return PseudoCounts.losses(self, batch) | RND.losses(self, batch)
