"""Nearest neighbours among stored embeddings."""

import numpy as np

from ...cdrm.cells import squared_distances
from ...common.arrays import Array
from ...common.compiled import jit


@jit()
def nearest(point: Array, columns: Array, size: int, k: int) -> Array:
    """The least `min(k, size)` squared distances from `point` to the first `size` columns, rising."""
    distances = np.empty(size, np.float32)
    squared_distances(point, columns, distances)
    least = np.full(min(k, size), np.inf, np.float32)
    last = len(least) - 1
    for distance in distances:
        if distance < least[last]:
            rank = last
            while rank and least[rank - 1] > distance:
                least[rank] = least[rank - 1]
                rank -= 1
            least[rank] = distance
    return least
