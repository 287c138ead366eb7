"""Decides, on the evidence of a world model's AU, which features are noise."""

import logging
from collections.abc import Sequence

import numba
import numpy as np

from .transitions import Array, Transitions

logger = logging.getLogger(__name__)

ONE, VALUE, EXPECTED, CHANGE = range(4)


@numba.njit(cache=True, fastmath=True)
def _accumulate(
    moments: Array,
    changes: Array,
    origin: Array,
    obs: Array,
    next_obs: Array,
    expected: Array,
    aleatoric: Array,
    memory: float,
) -> None:
    terms = np.ones(4)
    for d in range(obs.shape[1]):
        for row in range(len(obs)):
            terms[VALUE], terms[EXPECTED] = obs[row, d] - origin[d], expected[row, d]
            terms[CHANGE] = next_obs[row, d] - obs[row, d]
            keep = 1.0
            if terms[CHANGE]:
                changes[d] += 1
                keep = 1 - 1 / min(memory, 0.5 * changes[d] + 1)
            weight = aleatoric[row, d] ** 2
            for i in range(4):
                for j in range(4):
                    moments[d, i, j] = keep * moments[d, i, j] + weight * terms[i] * terms[j]


class NoiseMask:
    MEMORY = 2000.0
    EVIDENCE = 300
    MASK_BELOW = 0.05
    LIFT_ABOVE = 0.2
    BAND = 6.0

    def __init__(self, names: Sequence[str], protected: Array) -> None:
        self.names, self.protected = tuple(names), protected
        self.masked = np.zeros(len(names), bool)
        self.moments = np.zeros((len(names), 4, 4))
        self.changes = np.zeros(len(names))
        self.origin = np.zeros(len(names))
        self.explained = np.ones(len(names))

    def observe(self, batch: Transitions, expected: Array, aleatoric: Array) -> None:
        if not self.moments.any():
            self.origin[:] = batch.obs[0]
        _accumulate(
            self.moments,
            self.changes,
            self.origin,
            batch.obs,
            batch.next_obs,
            expected,
            aleatoric,
            self.MEMORY,
        )

    def review(self) -> bool:
        left = self.moments.copy()
        for term in (ONE, VALUE):
            pivot = left[:, term, term] + 1e-9 * self.moments[:, term, term] + 1e-300
            left = left - left[:, :, term, None] * left[:, None, term] / pivot[:, None, None]
        unexplained, covariance = left[:, CHANGE, CHANGE], left[:, EXPECTED, CHANGE]
        self.explained = covariance.clip(0) ** 2 / (unexplained * left[:, EXPECTED, EXPECTED]).clip(1e-300)
        material = unexplained > 0.02 * self.moments[:, CHANGE, CHANGE]
        noise = material & (self.explained < np.where(self.masked, self.LIFT_ABOVE, self.MASK_BELOW))
        noise &= (self.changes >= self.EVIDENCE) & ~self.protected
        if not (~noise & (self.changes > 0)).any():
            noise[:] = False
        for feature in np.flatnonzero(noise != self.masked):
            logger.info("%s %s", "masked" if noise[feature] else "unmasked", self.names[feature])
        changed = bool((noise != self.masked).any())
        self.masked = noise
        return changed

    def bands(self, centre: Array) -> tuple[Array, Array]:
        m = self.moments / self.moments[:, :1, :1].clip(1e-300)
        mean = m[:, ONE, VALUE] + m[:, ONE, CHANGE]
        variance = m[:, VALUE, VALUE] + 2 * m[:, VALUE, CHANGE] + m[:, CHANGE, CHANGE] - mean**2
        middle = np.where(self.masked, self.origin + mean, centre)
        reach = self.masked * self.BAND * np.sqrt(variance.clip(0))
        return middle - reach, middle + reach
