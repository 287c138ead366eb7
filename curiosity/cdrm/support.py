"""Where a data set has data: the bandwidth of EU's counts, and the gate that says "no data"."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from ..common.arrays import Array
from ..common.reservoir import TrainingSet
from . import cells
from .density import MAX_DIMENSIONS, Density, Metric
from .neighbours import nearest, originals

PROBES = 512
MAX_CLUMP = 12
TAIL = 5
"""An edge lies beyond the last value by three times the span of this many more."""
MIN_HOLE = 0.05
"""Of an input's range. Narrower gaps lie between any clustered values."""
LEVEL_SPACING = 6
"""In bandwidths, where a few inputs were measured again and again. So the kernel bridges no two."""


def _gaps(points: Array) -> Array:
    """From some of the points to their nearest and third nearest others, `(2, probes)`.

    If they come in tight clumps, as copies with a little jitter do, each clump counts as one point.
    """
    columns, distances = np.ascontiguousarray(points.T), np.empty(len(points), np.float32)
    last, found = min(3 * MAX_CLUMP, len(points) - 1), []
    for point in points[:: len(points) // PROBES + 1]:
        cells.squared_distances(point, columns, distances)
        found.append(np.sort(np.partition(distances, last)[: last + 1]))
    gaps = np.sqrt(found).T
    typical = np.median(gaps[: MAX_CLUMP + 1], axis=1)
    clump = np.flatnonzero(typical[1:] > 10 * typical[:-1]).max(initial=0) + 1
    return gaps[np.minimum([clump, 3 * clump], last)]


def _holes(x: Array) -> Array:
    """The column, start and end of each wide gap inside an input's range, `(3, holes)`."""
    found = [np.zeros((3, 0))]
    for column, values in enumerate(map(np.unique, x.T)):
        if len(values) > 2 * TAIL:
            before = np.flatnonzero(np.diff(values) > MIN_HOLE * np.ptp(values))
            lower, low, high, higher = values.take(before + np.c_[[-TAIL, 0, 1, 1 + TAIL]], mode="clip")
            slack = 1e-7 * np.maximum(abs(low), abs(high))
            start, end = low + 3 * (low - lower) + slack, high - 3 * (higher - high) - slack
            found.append(np.array([np.full(len(start), column), start, end])[:, start < end])
    return np.hstack(found)


class GatedDensity(Density):
    """Counts the rows near a query, and 0 where a new row from the same source would hardly ever fall.

    That is beyond the gaps that the rows leave among themselves, beyond an input's range, or in a hole inside
    that range. One input shows an edge far more sharply than any distance, but among many inputs one is
    always at a record, so wide data go by distance alone.

    Attributes:
        sparse: The centres of regions where the rows lie farther apart than the gate allows.
        reaches: How far each of them vouches for data.
    """

    DTYPE = np.float64

    state_keys = ("gap", "gain", "margins", "holes", "sparse", "reaches")

    def __init__(self, data: TrainingSet, capacity: int) -> None:
        super().__init__(data.inputs.stop, capacity)
        self.data = data
        self.gap, self.gain = 0.0, 1.0
        self.margins = np.zeros((2, data.inputs.stop))
        self.holes, self.sparse, self.reaches = np.zeros((3, 0)), self.rows[:0].copy(), np.zeros(0)
        # The more dimensions, the more the kernel's tail gathers from afar, and the more it blurs a hole.
        self.kernel_width = max(2 / data.inputs.stop, 0.25)

    @property
    def reach(self) -> float:
        """How far from a centre there are data, unless it is sparse."""
        return math.hypot(self.gap, self.radius)

    def calibrate(self) -> None:
        """Measures in the typical distance to a third neighbour, and sets the gate to the rare gaps."""
        data = self.data
        x, mean = data.kept[:, data.inputs], data.mean[data.inputs]
        metric = Metric.weighted(mean, mean, 1 / data.scale[data.inputs])
        points, repeats = np.unique(metric(x), axis=0, return_counts=True)
        first, third = _gaps(points)
        repeated = np.median(repeats) >= max(2, len(points) ** 0.5)
        at_levels = repeated and originals(x, data.kept[:, data.outputs]).max() + 1 >= 2 * len(points)
        unit = float(np.median(first / (LEVEL_SPACING * self.kernel_width) if at_levels else third)) or 1.0
        metric.axes /= unit
        self.set_metric(metric)
        # Twice as far beyond the median as the 99th percentile: an exponential tail leaves 1 in 5,000.
        self.gap = float(2 * np.quantile(first, 0.99) - np.median(first)) / unit
        if x.shape[1] <= MAX_DIMENSIONS:
            ordered, rank = np.sort(x, axis=0), min(TAIL, len(x) - 1)
            tails = np.array([ordered[rank] - ordered[0], ordered[-1] - ordered[-1 - rank]])
            # The last term lets the float32 copy of a constant or a discrete value pass.
            self.margins = 3 * tails + (tails == 0) * 1e-7 * abs(ordered[[0, -1]])

    def add(self, x: Array) -> None:
        super().add(x)
        # A typical row gets sqrt(seen) neighbours: in any dimension, EU then falls as the data grow.
        sample = self.data.kept[:: len(self.data.kept) // 64 + 1, self.data.inputs].copy()
        self.gain = self.data.seen**0.5 / float(np.median(self._kernel_count(sample)))
        if x.shape[1] <= MAX_DIMENSIONS:
            self.holes = _holes(np.vstack([self.data.kept[:, self.data.inputs], self.rows[: self.size]]))
        self._find_sparse()

    def _find_sparse(self) -> None:
        """A centre is sparse if it and its two nearest mostly have no second neighbour well within reach.

        So a lone outlier is not: its neighbours have close ones of their own.
        """
        light = np.flatnonzero(self.weights < 3)
        spacing, points = np.zeros(self.size), self.metric(self.rows[: self.size])
        if len(light) and self.size >= 3:
            distances, found = nearest(points, points[light], 3)
            spacing[light] = distances[:, 2]
            spacing[light] = np.median(spacing[found], axis=1)
        sparse = spacing > 0.8 * self.reach
        self.sparse, self.reaches = self.rows[: self.size][sparse], 2 * spacing[sparse]

    def _kernel_count(self, x: Array) -> Array:
        return cells.count(self.metric(x), *self.cells, self.kernel_width * self.bandwidth, 0.0)

    def _sparse_distances(self, x: Array) -> Array:
        return cdist(self.metric(x), self.metric(self.sparse))

    def _excess(self, x: Array) -> Array:
        """How far each input lies outside its range, or inside a hole."""
        low, high = self.data.low[self.data.inputs], self.data.high[self.data.inputs]
        excess = abs(x - x.clip(low - self.margins[0], high + self.margins[1]))
        for column, start, end in self.holes.T:
            values = x[:, int(column)]
            excess[:, int(column)] += np.minimum(values - start, end - values).clip(min=0)
        return excess

    def count(self, x: Array) -> Array:
        """About how many rows stand behind each row of `x`."""
        counts = self.gain * self._kernel_count(x) * self.covers(x, self.reach)
        if len(self.sparse):
            counts = np.maximum(counts, (1 - self._sparse_distances(x) / self.reaches).max(1))
        return counts * ~self._excess(x).any(1) if x.shape[1] <= MAX_DIMENSIONS else counts

    def distance(self, x: Array) -> Array:
        """How far each row of `x` lies past the gate, in standard deviations of the inputs."""
        mean, scale = self.data.mean[self.data.inputs], self.data.scale[self.data.inputs]
        x = x.clip(mean - 1e6 * scale, mean + 1e6 * scale)  # squares must stay finite
        beyond = nearest(self.metric(self.rows[: self.size]), self.metric(x), 1)[0][:, 0] - self.reach
        beyond = np.minimum(beyond, (self._sparse_distances(x) - self.reaches).min(1, initial=np.inf))
        unit = 1 / np.linalg.norm(self.metric.matrix[0] * scale[0])
        return np.maximum(unit * beyond, np.linalg.norm(self._excess(x) / scale, axis=1))
