"""A bounded sample of the rows seen, and the units that it gives."""

import numba
import numpy as np

from ..transitions import Array


@numba.njit(cache=True)
def standardize(rows: Array, mean: Array, scale: Array) -> Array:
    """Standardises rows, or their first columns. The clip keeps far queries finite in a network."""
    out = np.empty(rows.shape, np.float32)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            out[i, j] = min(max((rows[i, j] - mean[j]) / scale[j], -20.0), 20.0)
    return out


class Reservoir:
    """A uniform sample of all rows seen, and the range of each column."""

    def __init__(self, width: int) -> None:
        self.rows = np.zeros((min(32768, 2**22 // width + 256), width))
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.seen = 0

    @property
    def kept(self) -> Array:
        return self.rows[: self.seen]

    def add(self, rows: Array, rng: np.random.Generator) -> None:
        order = self.seen + np.arange(len(rows))
        slots = np.where(order < len(self.rows), order, rng.integers(order + 1))
        lands = slots < len(self.rows)
        self.rows[slots[lands]] = rows[lands]
        self.low, self.high = np.minimum(self.low, rows.min(0)), np.maximum(self.high, rows.max(0))
        self.seen += len(rows)

    def batch(self, fresh: Array, size: int, rng: np.random.Generator) -> Array:
        """Draws rows, half from `fresh` and half from the sample, so that a stream is not forgotten."""
        return np.vstack([part[rng.integers(len(part), size=(size + 1) // 2)] for part in (fresh, self.kept)])

    def units(self) -> tuple[Array, Array]:
        """Each column's mean and scale. A constant column has scale 1."""
        rows = self.kept
        span = np.ptp(rows, axis=0)
        # A column that is rarely non-zero would be huge in standard deviations.
        return rows.mean(0), np.where(span > 0, np.maximum(rows.std(0), span / 8), 1.0)

    def confine(self, prediction: Array, aleatoric: Array) -> tuple[Array, Array]:
        """Keeps answers about the last columns inside their range, so a constant output is exact."""
        low, high = self.low[-prediction.shape[1] :], self.high[-prediction.shape[1] :]
        return prediction.clip(low, high), np.minimum(aleatoric, high - low)
