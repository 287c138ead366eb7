"""Running means and spreads, which put features and scores on a common scale."""

import math

import numpy as np

from .arrays import Array
from .compiled import jit
from .state import Stateful

CLIP = 5.0


@jit(error_model="numpy")
def update_moments(rows: Array, count: float, horizon: float, mean: Array, variance: Array) -> None:
    """Takes `rows` into the `mean` and `variance` of `count` earlier ones, of which old ones fade."""
    n = len(rows)
    rate = max(n / (count + n), -math.expm1(-n / horizon))
    sums, squares = np.zeros(len(mean)), np.zeros(len(mean))
    for row in range(n):
        for i in range(len(mean)):
            sums[i] += rows[row, i] - mean[i]
            squares[i] += (rows[row, i] - mean[i]) ** 2
    for i in range(len(mean)):
        shift = rate * sums[i] / n
        mean[i] += shift
        variance[i] = max(0.0, variance[i] + rate * (squares[i] / n - variance[i]) - shift**2)


@jit(error_model="numpy")
def _update(
    rows: Array, count: float, horizon: float, mean: Array, variance: Array, precision: Array
) -> None:
    update_moments(rows, count, horizon, mean, variance)
    for i in range(len(mean)):
        # The floor keeps a constant's rounding error from being blown up.
        precision[i] = 1 / max(variance[i] ** 0.5, 1e-6 * abs(mean[i]), 1e-12)


@jit(fastmath=True)
def _standardize(rows: Array, mean: Array, precision: Array) -> Array:
    scaled = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for i in range(len(mean)):
            scaled[row, i] = min(max((rows[row, i] - mean[i]) * precision[i], -CLIP), CLIP)
    return scaled


class Moments(Stateful):
    """The mean and variance of each column of a stream.

    Args:
        size: The number of columns.
        horizon: Rows older than about this many fade. By default none does.

    Attributes:
        precision: One over each standard deviation.
    """

    state_keys = ("count", "mean", "variance", "precision")

    def __init__(self, size: int, horizon: float = math.inf) -> None:
        self.horizon, self.count = horizon, 0
        self.mean, self.variance, self.precision = np.zeros(size), np.zeros(size), np.ones(size)

    def update(self, rows: Array) -> None:
        _update(rows, self.count, float(self.horizon), self.mean, self.variance, self.precision)
        self.count += len(rows)

    def standardize(self, rows: Array) -> Array:
        """`rows` in standard deviations from the mean, clipped to +-5, as float32."""
        return _standardize(rows, self.mean, self.precision)
