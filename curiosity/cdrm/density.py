"""Kernel counts of where the data lie, in bounded memory and time."""

from typing import Self

import numba
import numpy as np

from ..transitions import Array

MAX_DIMENSIONS = 32


@numba.njit(cache=True, fastmath=True)
def embed(x: Array, low: Array, high: Array, matrix: Array) -> Array:
    points = np.zeros((len(x), matrix.shape[1]), np.float32)
    for row in range(len(x)):
        point = points[row]
        for i in range(len(matrix)):
            excess = x[row, i] - min(max(x[row, i], low[i]), high[i])
            if excess:
                for j in range(len(point)):
                    point[j] += np.float32(excess) * matrix[i, j]
        for j in range(len(point)):
            point[j] = min(max(point[j], -1e6), 1e6)  # squared distances must stay finite
    return points


class Metric:
    """Maps rows to points whose distances are in bandwidths.

    A feature counts by how far it lies outside `[low, high]`. With `low == high` that merely centres it;
    a wider band hides its noise.
    """

    def __init__(self, low: Array, high: Array, matrix: Array) -> None:
        self.low, self.high = low.astype(np.float64), high.astype(np.float64)
        self.matrix = np.ascontiguousarray(matrix, np.float32)

    @classmethod
    def weighted(cls, low: Array, high: Array, weights: Array) -> Self:
        """Scales each feature by its weight. Many features are projected at random, which keeps distances."""
        used = np.flatnonzero(weights)
        if len(used) > MAX_DIMENSIONS:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(weights), MAX_DIMENSIONS))
            return cls(low, high, weights[:, None] * signs / MAX_DIMENSIONS**0.5)
        return cls(low, high, weights[:, None] * (np.arange(len(weights))[:, None] == used))

    def __call__(self, x: Array) -> Array:
        return embed(x, self.low, self.high, self.matrix)


@numba.njit(cache=True, fastmath=True)
def squared_distances(point: Array, centres: Array, out: Array) -> None:
    """From `point` to the first `len(out)` columns of `centres`. That layout lets the loop use SIMD."""
    out[:] = 0
    for j in range(len(point)):
        coordinates, value = centres[j], point[j]
        for i in range(len(out)):
            out[i] += (coordinates[i] - value) ** 2


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def kernel_sum(distances: Array, weights: Array, bandwidth: float, floor: float = 0.0) -> float:
    """Sums (1 + d^2 / 8h^2)^-4: a Gaussian up close, with a tail that still ranks far points.

    Values below `floor` count as 0.
    """
    one, scale, total = np.float32(1), np.float32(1 / (8 * bandwidth**2)), np.float32(0)
    for i in range(len(distances)):
        root = one / (one + min(distances[i] * scale, np.float32(1e6)))
        value = (root * root) * (root * root)
        total += weights[i] * value * np.float32(value > np.float32(floor))
    return float(total)


@numba.njit(cache=True)
def _count(points: Array, centres: Array, weights: Array, size: int, bandwidth: float, floor: float) -> Array:
    counts, distances = np.empty(len(points)), np.empty(size, np.float32)
    for row in range(len(points)):
        squared_distances(points[row], centres, distances)
        counts[row] = kernel_sum(distances, weights, bandwidth, floor)
    return counts


@numba.njit(cache=True, fastmath=True)
def _nearest(distances: Array, limit: float) -> int:
    """The index of the least distance, or -1 if none is below `limit`."""
    bits = distances.view(np.int32)  # non-negative floats sort as integers, whose minimum uses SIMD
    least = np.int32(2**31 - 1)
    for i in range(len(bits)):
        least = min(least, bits[i])
    for i in range(len(bits)):
        if bits[i] == least:
            return i if distances[i] <= limit else -1
    return -1


@numba.njit(cache=True)
def _absorb(
    x: Array,
    points: Array,
    mass: Array,
    rows: Array,
    centres: Array,
    weights: Array,
    size: int,
    radius: float,
) -> tuple[int, int]:
    """Adds each point to a centre within `radius`, or as a new one. Returns the size and the points taken."""
    distances = np.empty(len(rows), np.float32)
    for taken in range(len(points)):
        squared_distances(points[taken], centres, distances[:size])
        nearest = _nearest(distances[:size], radius**2)
        if nearest < 0:
            if size == len(rows):
                return size, taken
            rows[size], centres[:, size], weights[size] = x[taken], points[taken], 0
            nearest, size = size, size + 1
        weights[nearest] += mass[taken]
    return size, len(points)


class Density:
    """Weighted centres that cover all the data seen.

    Common rows merge and rare ones keep a centre of their own, where a reservoir would forget them. When the
    centres run out, they merge over a wider radius and the bandwidth grows. They keep their raw features, so
    the metric can change.
    """

    MIN_RADIUS = 0.5
    GROWTH = 1.2

    def __init__(self, width: int, capacity: int) -> None:
        self.rows = np.zeros((capacity, width))
        self.weights = np.zeros(capacity, np.float32)
        self.size = 0
        self.radius = self.MIN_RADIUS
        self.focus(Metric.weighted(np.zeros(width), np.zeros(width), np.ones(width)))

    @property
    def bandwidth(self) -> float:
        return max(1.0, self.radius)

    def focus(self, metric: Metric) -> None:
        self.metric = metric
        self.centres = np.zeros((metric.matrix.shape[1], len(self.rows)), np.float32)
        self.centres[:, : self.size] = metric(self.rows[: self.size]).T

    def count(self, x: Array, floor: float = 0.0) -> Array:
        """About how many rows have been seen within a bandwidth of each row of `x`."""
        return _count(self.metric(x), self.centres, self.weights, self.size, self.bandwidth, floor)

    def add(self, x: Array) -> None:
        while len(x := x[self._take(x, np.ones(len(x), np.float32)) :]):
            self._coarsen()

    def _take(self, x: Array, mass: Array) -> int:
        stores = self.rows, self.centres, self.weights
        self.size, taken = _absorb(x, self.metric(x), mass, *stores, self.size, self.radius)
        return taken

    def _coarsen(self) -> None:
        # Try the present radius and a smaller one first: a new mask may have made many centres alike.
        self.radius = max(self.MIN_RADIUS, self.radius / self.GROWTH) / self.GROWTH
        while self.size > 0.7 * len(self.rows):
            self.radius *= self.GROWTH
            size, self.size = self.size, 0
            self._take(self.rows[:size].copy(), self.weights[:size].copy())
