"""Finds the readings of a faulty sensor, which would otherwise set the scale of a feature."""

import numpy as np

from ..transitions import Transitions
from .arrays import Array
from .compiled import jit

GAP = 4
"""Outliers lie beyond this many octaves of distance from the median that hold no value. A tail has no gap."""
MAX_SHARE = 0.1
"""Of the values that differ from the median, no more than this share are outliers."""


@jit()
def _outlier_distance(distances: Array) -> float:
    """The distance beyond which float32 `distances` are outliers."""
    octaves = np.zeros(256, np.int64)
    for bits in distances.view(np.uint32):
        octaves[bits >> 23] += 1
    limit, allowed, beyond, empty = np.inf, MAX_SHARE * (len(distances) - octaves[0]), 0, 0
    for octave in range(255, 0, -1):
        beyond, empty = beyond + octaves[octave], (empty + 1) * (octaves[octave] == 0)
        if beyond > allowed:
            break
        if beyond and empty == GAP:
            limit = 2.0 ** (octave - 126)
    return limit


@jit()
def _medians_and_limits(rows: Array) -> Array:
    """For each column, the median of three values, and the distance from it beyond which lie outliers."""
    n, found = len(rows), np.empty((2, rows.shape[1]))
    distances = np.empty(n, np.float32)
    for d in range(rows.shape[1]):
        a, b, c = rows[0, d], rows[n // 2, d], rows[n - 1, d]
        found[0, d] = median = max(min(a, b), min(max(a, b), c))
        for row in range(n):
            distances[row] = abs(rows[row, d] - median)
        found[1, d] = _outlier_distance(distances)
    return found


def glitches(batch: Transitions, judged: Array | bool = True) -> Array:
    """Which transitions have a reading of a `judged` feature that is far from all others for one step."""
    medians, limits = _medians_and_limits(np.concatenate([batch.next_obs, batch.obs]))
    if not len(wild := np.flatnonzero((limits < np.inf) & judged)):
        return np.zeros(len(batch), bool)
    was, now = (abs(rows[:, wild] - medians[wild]) > limits[wild] for rows in (batch.obs, batch.next_obs))
    transient = 2 * (was & now).sum(0) < (was | now).sum(0)  # a value that stays is a new state
    return (was | now)[:, transient].any(1)
