"""Where a data set has data: the bandwidth of EU's counts, and the gate that says "no data"."""

import math

import numpy as np

from ..common.arrays import Array
from .cells import squared_distances
from .density import MAX_DIMENSIONS, Density, Metric

PROBES = 512


def _gaps(points: Array) -> Array:
    """From some of the points to their nearest and third nearest others, `(2, probes)`."""
    columns, distances = np.ascontiguousarray(points.T), np.empty(len(points), np.float32)
    ranks, gaps = np.minimum([1, 3], len(points) - 1), []
    for point in points[:: len(points) // PROBES + 1]:
        squared_distances(point, columns, distances)
        gaps.append(np.sort(np.partition(distances, ranks[1])[: ranks[1] + 1])[ranks])
    return np.sqrt(gaps).T


class Support:
    """Counts the rows near a query, and 0 where a new row from the same source would hardly ever fall.

    That is beyond the gaps that the rows leave among themselves, or beyond an input's range. The range
    finds an edge far more sharply than any distance, but among many inputs one is always at a record, so
    wide data go without it.
    """

    def __init__(self, density: Density) -> None:
        self.density = density
        self.gap, self.gain = 0.0, 1.0
        self.margins = np.zeros((2, density.rows.shape[1]))

    def calibrate(self, x: Array, mean: Array, scale: Array) -> None:
        """Measures in the typical distance to a third neighbour, and sets the gate to the rare gaps."""
        metric = Metric.weighted(mean, mean, 1 / scale)
        nearest, third = _gaps(np.unique(metric(x), axis=0))
        unit = float(np.median(third)) or 1.0
        metric.axes /= unit
        self.density.focus(metric)
        # Twice as far beyond the median as the 99th percentile: an exponential tail leaves 1 in 5,000.
        self.gap = float(2 * np.quantile(nearest, 0.99) - np.median(nearest)) / unit
        if x.shape[1] <= MAX_DIMENSIONS:
            ordered, rank = np.sort(x, axis=0), min(5, len(x) - 1)
            tails = np.array([ordered[rank] - ordered[0], ordered[-1] - ordered[-1 - rank]])
            # The last term lets the float32 copy of a constant or a discrete value pass.
            self.margins = 3 * tails + (tails == 0) * 1e-7 * abs(ordered[[0, -1]])

    def normalize(self, x: Array, seen: int) -> None:
        """Gives a typical row sqrt(seen) neighbours: in any dimension, EU then falls as the data grow."""
        self.gain = seen**0.5 / float(np.median(self._kernel_count(x[:: len(x) // 64 + 1].copy())))

    def _kernel_count(self, x: Array) -> Array:
        # The more dimensions, the more the kernel's tail gathers from afar, and the more it blurs a hole.
        return self.density.count(x, share=max(2 / x.shape[1], 0.25))

    def count(self, x: Array, low: Array, high: Array) -> Array:
        """About how many rows stand behind each row of `x`, given the inputs' ranges."""
        counts = self.gain * self._kernel_count(x)
        counts *= self.density.covers(x, math.hypot(self.gap, self.density.radius))
        if x.shape[1] <= MAX_DIMENSIONS:
            counts *= ((low - self.margins[0] <= x) & (x <= high + self.margins[1])).all(axis=1)
        return counts
