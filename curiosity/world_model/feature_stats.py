"""What a feature usually does, so that a masked one still counts when it does what its noise cannot."""

import numpy as np

from ..common.arrays import Array
from ..common.compiled import jit
from ..common.state import Stateful
from ..transitions import Transitions

BAND = 7.5
"""A value is a spike beyond this many mean deviations, which are 6 standard ones of normal noise."""
SMALL_CHANGE = 0.3
"""A change is small below this share of the noise's usual jump."""
MEMORY = 2000


@jit(fastmath=True)
def _follow(before: Array, after: Array, middle: Array, deviation: Array, rest: Array, moves: Array) -> None:
    for row in range(len(after)):
        for d in range(len(middle)):
            value = after[row, d]
            moved = value != before[row, d]
            moves[d] += moved
            rate = moved / min(max(moves[d], 1), MEMORY)
            middle[d] += rate * (value - middle[d])
            deviation[d] += rate * (abs(value - middle[d]) - deviation[d])
            rest[d] = rest[d] if moved else value


@jit()
def _small_changes(before: Array, after: Array, limits: Array, rest: Array) -> tuple[Array, bool]:
    found = np.zeros(before.shape, np.bool_)
    for row in range(len(before)):
        for d in range(len(limits)):
            step = abs(after[row, d] - before[row, d])
            found[row, d] = 0 < step < limits[d] and after[row, d] != rest[d]
            if 0 < limits[d] <= step:  # of many noisy features, some will make a small jump
                found[row] = False
                break
    return found, bool(found.any())


class FeatureStats(Stateful):
    """Running statistics of each feature.

    Attributes:
        middle: The mean of the values that it changes to.
        deviation: Their mean distance from that. Spikes would inflate a standard deviation, and hide in it.
        rest: The last value at which it stood still.
        moves: How often it has changed.
        max_small_change: The largest change that its noise does not make, or 0.
    """

    state_keys = ("middle", "deviation", "rest", "moves", "max_small_change", "seen", "has_small_changes")

    def __init__(self, size: int) -> None:
        self.middle, self.deviation, self.rest, self.moves, self.max_small_change = np.zeros((5, size))
        self.seen = 0
        self.has_small_changes = False

    @property
    def reach(self) -> Array:
        """How far from `middle` a spike begins."""
        return BAND * self.deviation

    def observe(self, batch: Transitions) -> None:
        self.seen += len(batch)
        _follow(batch.obs, batch.next_obs, self.middle, self.deviation, self.rest, self.moves)

    def set_jumps(self, jumps: Array) -> None:
        """Takes the usual change of each noise, or 0. One that never rests has no small changes."""
        self.max_small_change = SMALL_CHANGE * jumps * (self.moves < 0.9 * self.seen)
        self.has_small_changes = bool(self.max_small_change.any())

    def small_changes(self, batch: Transitions) -> Array | None:
        """Which noisy features of each row moved only a little, and not to rest. None if none did."""
        if not self.has_small_changes:
            return None
        found, anywhere = _small_changes(batch.obs, batch.next_obs, self.max_small_change, self.rest)
        return found if anywhere else None
