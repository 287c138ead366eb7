"""A bounded sample of the rows seen, and the units that it gives."""

import numba
import numpy as np

from .arrays import Array


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def standardize(rows: Array, mean: Array, scale: Array) -> Array:
    """Standardises rows, or their first columns. The clip keeps far queries finite in a network."""
    out = np.empty(rows.shape, np.float32)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[1]):
            out[i, j] = min(max((rows[i, j] - mean[j]) / scale[j], -20.0), 20.0)
    return out


@numba.njit(cache=True, fastmath={"nnan", "nsz"})
def _widen(low: Array, high: Array, rows: Array) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(low)):
            low[j], high[j] = min(low[j], row[j]), max(high[j], row[j])


@numba.njit(cache=True)
def _squares(rows: Array, mean: Array) -> Array:
    squares = np.zeros(len(mean))
    for i in range(len(rows)):
        for j in range(len(mean)):
            squares[j] += (rows[i, j] - mean[j]) ** 2
    return squares


def describe(rows: Array) -> tuple[Array, Array, Array, Array]:
    """Each column's mean, standard deviation, least and greatest value, without copies of `rows`."""
    mean, (low, high) = np.einsum("ij->j", rows) / len(rows), rows[[0, 0]]
    _widen(low, high, rows)
    return mean, np.sqrt(_squares(rows, mean) / len(rows)), low, high


class Reservoir:
    """A uniform sample of all rows seen, and the range of each column."""

    SPARE = 512
    """Rows past the sample, which let `joined` do without a copy of it."""

    def __init__(self, width: int) -> None:
        self.capacity = min(32768, 2**22 // width + 256)
        self.rows = np.zeros((self.capacity + min(self.SPARE, self.capacity // 2), width))
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.seen = 0

    @property
    def kept(self) -> Array:
        return self.rows[: min(self.seen, self.capacity)]

    def joined(self, fresh: Array) -> Array:
        """The sample followed by `fresh`, valid until the next `add` or `joined`."""
        start, stop = len(self.kept), len(self.kept) + len(fresh)
        if stop > len(self.rows):
            return np.vstack([self.kept, fresh])
        self.rows[start:stop] = fresh
        return self.rows[:stop]

    def add(self, rows: Array, rng: np.random.Generator) -> None:
        order = self.seen + np.arange(len(rows))
        slots = np.where(order < self.capacity, order, rng.integers(order + 1))
        lands = slots < self.capacity
        self.rows[slots[lands]] = rows[lands]
        _widen(self.low, self.high, rows)
        self.seen += len(rows)

    def batch(self, fresh: Array, size: int, rng: np.random.Generator) -> Array:
        """Draws rows, half from `fresh` and half from the sample, so that a stream is not forgotten."""
        return np.vstack([part[rng.integers(len(part), size=(size + 1) // 2)] for part in (fresh, self.kept)])

    def units(self) -> tuple[Array, Array]:
        """Each column's mean and scale. A constant column has scale 1."""
        mean, spread, low, high = describe(self.kept)
        # A column that is rarely non-zero would be huge in standard deviations.
        return mean, np.where(high > low, np.maximum(spread, (high - low) / 8), 1.0)

    def confine(self, prediction: Array, aleatoric: Array) -> tuple[Array, Array]:
        """Keeps answers about the last columns inside their range, so a constant output is exact."""
        low, high = self.low[-prediction.shape[1] :], self.high[-prediction.shape[1] :]
        return prediction.clip(low, high), np.minimum(aleatoric, high - low)
