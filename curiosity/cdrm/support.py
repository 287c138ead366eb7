"""Where a data set has data: the bandwidth of EU's counts, and the gate that says "no data"."""

import math

import numpy as np

from ..common.arrays import Array
from ..common.reservoir import TrainingSet
from . import cells
from .density import MAX_DIMENSIONS, Density, Metric

PROBES = 512


def _gaps(points: Array) -> Array:
    """From some of the points to their nearest and third nearest others, `(2, probes)`."""
    columns, distances = np.ascontiguousarray(points.T), np.empty(len(points), np.float32)
    ranks, gaps = np.minimum([1, 3], len(points) - 1), []
    for point in points[:: len(points) // PROBES + 1]:
        cells.squared_distances(point, columns, distances)
        gaps.append(np.sort(np.partition(distances, ranks[1])[: ranks[1] + 1])[ranks])
    return np.sqrt(gaps).T


class GatedDensity(Density):
    """Counts the rows near a query, and 0 where a new row from the same source would hardly ever fall.

    That is beyond the gaps that the rows leave among themselves, or beyond an input's range. The range
    finds an edge far more sharply than any distance, but among many inputs one is always at a record, so
    wide data go without it.
    """

    DTYPE = np.float64

    state_keys = ("gap", "gain", "margins")

    def __init__(self, data: TrainingSet, capacity: int) -> None:
        super().__init__(data.inputs.stop, capacity)
        self.data = data
        self.gap, self.gain = 0.0, 1.0
        self.margins = np.zeros((2, data.inputs.stop))

    def calibrate(self) -> None:
        """Measures in the typical distance to a third neighbour, and sets the gate to the rare gaps."""
        data = self.data
        x, mean = data.kept[:, data.inputs], data.mean[data.inputs]
        metric = Metric.weighted(mean, mean, 1 / data.scale[data.inputs])
        nearest, third = _gaps(np.unique(metric(x), axis=0))
        unit = float(np.median(third)) or 1.0
        metric.axes /= unit
        self.set_metric(metric)
        # Twice as far beyond the median as the 99th percentile: an exponential tail leaves 1 in 5,000.
        self.gap = float(2 * np.quantile(nearest, 0.99) - np.median(nearest)) / unit
        if x.shape[1] <= MAX_DIMENSIONS:
            ordered, rank = np.sort(x, axis=0), min(5, len(x) - 1)
            tails = np.array([ordered[rank] - ordered[0], ordered[-1] - ordered[-1 - rank]])
            # The last term lets the float32 copy of a constant or a discrete value pass.
            self.margins = 3 * tails + (tails == 0) * 1e-7 * abs(ordered[[0, -1]])

    def add(self, x: Array) -> None:
        super().add(x)
        # A typical row gets sqrt(seen) neighbours: in any dimension, EU then falls as the data grow.
        sample = self.data.kept[:: len(self.data.kept) // 64 + 1, self.data.inputs].copy()
        self.gain = self.data.seen**0.5 / float(np.median(self._kernel_count(sample)))

    def _kernel_count(self, x: Array) -> Array:
        # The more dimensions, the more the kernel's tail gathers from afar, and the more it blurs a hole.
        return cells.count(self.metric(x), *self.cells, max(2 / x.shape[1], 0.25) * self.bandwidth, 0.0)

    def count(self, x: Array) -> Array:
        """About how many rows stand behind each row of `x`."""
        counts = self.gain * self._kernel_count(x) * self.covers(x, math.hypot(self.gap, self.radius))
        if x.shape[1] <= MAX_DIMENSIONS:
            low, high = self.data.low[self.data.inputs], self.data.high[self.data.inputs]
            counts *= ((low - self.margins[0] <= x) & (x <= high + self.margins[1])).all(axis=1)
        return counts
