"""The chain mean of every member of a one-parameter set, by merging the branches that have coalesced."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiled import jit
from ..sets.base import CredalSet
from ..sets.polytope import ACCEPT, SPLIT, decide, margin_range
from .evaluation import Evaluator
from .pool import Pool, draw_pool, step_plane
from .settings import Settings


def chain_curve(
    f: Callable[..., Any], credal_set: CredalSet, n: int = 2000, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the step function whose least value is ``lower_expectation(f, credal_set).leaf_min``.

    Returns:
        The ``(m + 1, 1)`` members at which it jumps, which ``credal_set.parameters`` describes, and the ``m``
        chain means between them.
    """
    settings = Settings(n=n, seed=seed)
    if credal_set.dimension != 1:
        raise ValueError(f"a curve needs exactly one free parameter, got {credal_set.dimension}")
    rng = np.random.default_rng(seed)
    pool = draw_pool(Evaluator(f, credal_set, settings), credal_set, n, rng, settings.burn_in)
    low, high = credal_set.vertices.min(), credal_set.vertices.max()
    start, places, jumps = _jumps(pool, low, high)
    places, which = np.unique(places, return_inverse=True)
    sums = start + np.cumsum(np.r_[0, np.bincount(which, jumps)])
    return np.r_[low, places, high][:, None], sums / pool.counted.sum()


@jit()
def _jumps(pool: Pool, low: float, high: float) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the sum at ``low``, and where and by how much it jumps. Neighbours in one state are merged."""
    runs, normal, ends = [(low, 0)], np.empty(1), np.empty((2, 1))
    start, places, jumps = 0.0, [0.0][:0], [0.0][:0]
    for t in range(len(pool.values)):
        merged = runs[:0]
        for i, (left, state) in enumerate(runs):
            ends[0, 0], ends[1, 0] = left, runs[i + 1][0] if i + 1 < len(runs) else high
            offset = step_plane(pool, state, t, normal)
            least, most = margin_range(ends, normal, offset)
            outcome = decide(least, most)
            leftmost = t if outcome == ACCEPT or (outcome == SPLIT and normal[0] < 0) else state
            if not merged or merged[-1][1] != leftmost:
                merged.append((left, leftmost))
            if outcome == SPLIT:
                merged.append((-offset / normal[0], t + state - leftmost))
        runs = merged
        if pool.counted[t]:
            start += pool.values[runs[0][1]]
            for i in range(1, len(runs)):
                places.append(runs[i][0])
                jumps.append(pool.values[runs[i][1]] - pool.values[runs[i - 1][1]])
    return start, np.array(places), np.array(jumps)
