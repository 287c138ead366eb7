"""Running means and spreads, which put features and scores on a common scale."""

import math

import numba
import numpy as np

from .arrays import Array

CLIP = 5.0


@numba.njit(cache=True, error_model="numpy")
def _absorb(rows: Array, rate: float, mean: Array, variance: Array, precision: Array) -> None:
    sums, squares = np.zeros(len(mean)), np.zeros(len(mean))
    for row in range(len(rows)):
        for i in range(len(mean)):
            sums[i] += rows[row, i] - mean[i]
            squares[i] += (rows[row, i] - mean[i]) ** 2
    for i in range(len(mean)):
        shift = rate * sums[i] / len(rows)
        mean[i] += shift
        variance[i] = max(0.0, variance[i] + rate * (squares[i] / len(rows) - variance[i]) - shift**2)
        # The floor keeps a constant's rounding error from being blown up.
        precision[i] = 1 / max(variance[i] ** 0.5, 1e-6 * abs(mean[i]), 1e-12)


@numba.njit(cache=True, fastmath=True)
def _standardize(rows: Array, mean: Array, precision: Array) -> Array:
    scaled = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for i in range(len(mean)):
            scaled[row, i] = min(max((rows[row, i] - mean[i]) * precision[i], -CLIP), CLIP)
    return scaled


class Moments:
    """The mean and variance of each column of a stream.

    Args:
        size: The number of columns.
        horizon: Rows older than about this many fade. By default none does.

    Attributes:
        precision: One over each standard deviation.
    """

    def __init__(self, size: int, horizon: float = math.inf) -> None:
        self.horizon, self.count = horizon, 0
        self.mean, self.variance, self.precision = np.zeros(size), np.zeros(size), np.ones(size)

    def update(self, rows: Array) -> None:
        self.count += len(rows)
        rate = max(len(rows) / self.count, -math.expm1(-len(rows) / self.horizon))
        _absorb(rows, rate, self.mean, self.variance, self.precision)

    def standardize(self, rows: Array) -> Array:
        """`rows` in standard deviations from the mean, clipped to +-5, as float32."""
        return _standardize(rows, self.mean, self.precision)
