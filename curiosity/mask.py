"""Decides, on the evidence of a world model's AU, which features are noise."""

import logging
from collections.abc import Sequence

import numba
import numpy as np

from .transitions import Array, Transitions

logger = logging.getLogger(__name__)

ONE, VALUE, EXPECTED, PREVIOUS, CHANGE = range(5)
"""The terms of each feature's regression: 1, its value, and its expected, previous and actual change."""
MEMORY = 2000
"""Evidence fades over this many changes of a feature, or over half of all so far if that is fewer."""


@numba.njit(cache=True, fastmath=True)
def _accumulate(
    moments: Array,
    changes: Array,
    previous: Array,
    envs: Array,
    value: Array,
    change: Array,
    expected: Array,
    aleatoric: Array,
) -> None:
    """Adds the terms' products, weighted by AU^2, to `moments[0]`, and where it changed to `moments[1]`."""
    terms, sums = np.ones(5), np.empty((2, 5, 5))
    for d in range(len(changes)):
        sums[:], count = 0, 0
        for row, env in enumerate(envs):
            terms[VALUE], terms[EXPECTED] = value[row, d], expected[row, d]
            terms[PREVIOUS], terms[CHANGE] = previous[env, d], change[row, d]
            previous[env, d], weight = change[row, d], aleatoric[row, d] ** 2
            changed = int(abs(change[row, d]) > 0.05 * aleatoric[row, d])
            count += changed
            for i in range(5):
                for j in range(5):
                    sums[changed, i, j] += weight * terms[i] * terms[j]
        changes[d] += count
        moments[:, d] *= np.exp(-count / min(MEMORY, changes[d] / 2 + 1))
        moments[0, d] += sums[0] + sums[1]
        moments[1, d] += sums[1]


def _explained(moments: Array) -> Array:
    """The share of the change that is foreseen, of what a line through the feature's own value leaves.

    The model may foresee it, or the previous change may: a position whose velocity is hidden is no noise.
    """
    left = moments
    for term in (ONE, VALUE):
        pivot = left[..., term, term] + 1e-9 * moments[..., term, term] + 1e-300
        left = left - left[..., term, None] * (left[..., None, term, :] / pivot[..., None, None])
    variance = left.diagonal(axis1=-2, axis2=-1)
    shares = left[..., CHANGE].clip(0) ** 2 / (variance * variance[..., CHANGE, None]).clip(1e-300)
    share = shares[..., [EXPECTED, PREVIOUS]].max(-1).clip(max=1)
    # If the line leaves next to nothing, as for a clock, there is no noise to speak of.
    return np.where(variance[..., CHANGE] > 0.02 * moments[..., CHANGE, CHANGE], share, 1.0)


class NoiseMask:
    """Masks a feature when, where its AU is high, the model's mean explains next to nothing of its change.

    High AU alone is no proof: what is unlearned or out of sight has it too. And the mask holds everywhere,
    because an agent farms the leaks of a local one.

    Attributes:
        masked: Which features are noise.
        explained: For each feature, the share of its changes that was foreseen.
        changes: How often each has changed.
    """

    EVIDENCE = 250
    """Changes that it takes to mask a feature that is sure to change. Others take eight times as many."""
    BAND = 6.0
    """A masked feature still counts where it is this many standard deviations outside its noise."""

    def __init__(self, names: Sequence[str], protected: Array) -> None:
        self.names, self.protected = tuple(names), protected
        self.masked = np.zeros(len(names), bool)
        self.explained = np.ones(len(names))
        self.changes = np.zeros(len(names))
        self.moments = np.zeros((2, len(names), 5, 5))
        self.previous = np.zeros((0, len(names)))
        self.origin = np.zeros(len(names))  # taken off the values, or a large offset would cost precision

    def observe(self, batch: Transitions, expected: Array, aleatoric: Array) -> None:
        """Weighs the changes that happened against those that the model expected, with their AU."""
        if not len(self.previous):
            self.origin[:] = batch.obs[0]
        if (new_envs := batch.env.max() + 1 - len(self.previous)) > 0:
            self.previous = np.pad(self.previous, ((0, new_envs), (0, 0)))
        terms = batch.obs - self.origin, batch.next_obs - batch.obs, expected, aleatoric
        _accumulate(self.moments, self.changes, self.previous, batch.env, *terms)

    def review(self) -> bool:
        """Sets and lifts masks on the evidence so far. Returns whether any changed."""
        overall, when_changed = _explained(self.moments)
        slack = np.where(self.masked, 3.0, 1.0)  # a mask lifts only on clear evidence, so it does not flicker
        # A TV that switches on and off is partly foreseen. It shows in that the model knows when the
        # feature will change, but not to what.
        weight = self.moments[..., ONE, ONE]
        sure = weight[0] - weight[1] < 0.25 * slack**0.5 * weight[0]
        noise = sure & (when_changed < 0.1 * slack) & (self.changes >= self.EVIDENCE)
        noise |= (overall < 0.015 * slack) & (self.changes >= 8 * self.EVIDENCE)
        noise &= ~self.protected
        if not (self.changes[~noise] > 0).any():
            noise[:] = False  # there would be nothing left to explore
        self.explained = np.where(sure, np.minimum(overall, when_changed), overall)
        switched, self.masked = np.flatnonzero(noise != self.masked), noise
        for feature in switched:
            logger.info("%s %s", "masked" if noise[feature] else "unmasked", self.names[feature])
        return len(switched) > 0

    def bands(self, centre: Array) -> tuple[Array, Array]:
        """The range of each masked feature's noise, and `centre` twice for the others."""
        moments = self.moments[1] / self.moments[1, :, :1, :1].clip(1e-300)
        following = np.isin(range(5), (VALUE, CHANGE))
        mean = moments[:, ONE] @ following
        middle = np.where(self.masked, self.origin + mean, centre)
        reach = self.masked * self.BAND * np.sqrt((moments @ following @ following - mean**2).clip(0))
        return middle - reach, middle + reach

    def apply(self, features: Array) -> Array:
        """`features` with each masked one held still, except for how far it lies outside its noise."""
        low, high = self.bands(np.zeros(len(self.masked)))
        return (features - features.clip(low, high) + (low + high) / 2).astype(features.dtype)
