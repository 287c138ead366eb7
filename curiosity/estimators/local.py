"""Estimators without a network, which look up the remembered rows near a query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import Array
from ..common.validation import Count, Positive
from .base import Baseline


class Lookup(Baseline):
    """A baseline whose tables follow from its sample, and so are not saved."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.x_shape is not None:
            self._learn(self.data.kept, streaming=False)


@dataclass(eq=False, kw_only=True)
class NearestNeighbours(Lookup):
    """The mean and spread of the nearest rows' outputs. EU grows with the distance to the `closest` ones."""

    neighbours: Count = 10
    closest: Count = 2

    def _learn(self, fresh: Array, streaming: bool) -> None:
        self.inputs, self.outputs = self._split(self.data.kept)
        self._search: Callable | None = None

    def _estimate(self, x: Array) -> tuple[Array, Array, Array]:
        self._search = self._search or KDTree(self.inputs, balanced_tree=False).query
        distances, rows = self._search(x, np.arange(min(self.neighbours, len(self.inputs))) + 1)
        y = self.outputs[rows]
        return y.mean(1), distances[:, : self.closest].mean(1, keepdims=True), y.std(1)


@dataclass(eq=False, kw_only=True)
class Bins(Lookup):
    """The grid of flags in Section 4 of the CDRM paper, of which only the raised flags are stored.

    It predicts the fullest output bin of the query's cell. AU is the spread of that cell's flagged bins, and
    the epistemic sd is 1 / sqrt(rows in the cell). An empty cell has no data.

    Attributes:
        rows_per_cell: Sets the number of bins along each input, which is at least 2.
        output_bins: The number of bins along each output.
    """

    rows_per_cell: Positive = 16.0
    output_bins: Count = 64

    def _learn(self, fresh: Array, streaming: bool) -> None:
        x, y = self._split(self.data.kept)
        self.bins = max(2, round((len(x) / self.rows_per_cell) ** (1 / self.x_size)))
        self.low, self.high = x.min(0), x.max(0)
        self.cells, cell, self.counts = np.unique(self._cells(x), return_inverse=True, return_counts=True)
        summaries = [self._summarize(cell, column) for column in y.T]
        self.fullest, self.spread = np.transpose(summaries, (1, 2, 0))

    def _cells(self, x: Array) -> Array:
        """A 64-bit hash of each row's cell."""
        index = _bin(x, self.low, self.high, self.bins).astype(np.uint64)
        return index @ np.random.default_rng(0).integers(2**64, size=self.x_size, dtype=np.uint64)

    def _summarize(self, cell: Array, y: Array) -> tuple[Array, Array]:
        flags = cell * self.output_bins + _bin(y, y.min(), y.max(), self.output_bins)
        flags, counts = np.unique(flags, return_counts=True)
        cell, index = np.divmod(flags, self.output_bins)
        value, raised = y.min() + (index + 0.5) * np.ptp(y) / self.output_bins, np.bincount(cell)
        deviation = value - (np.bincount(cell, value) / raised)[cell]
        fullest = np.lexsort((counts, cell))[raised.cumsum() - 1]
        return value[fullest], np.sqrt(np.bincount(cell, deviation**2) / raised)

    def _estimate(self, x: Array) -> tuple[Array, Array, Array]:
        cells = self._cells(x)
        slot = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        empty = (self.cells[slot] != cells) | ((x < self.low) | (x > self.high)).any(1)
        prediction, epistemic_sd, noise = (
            self.fullest[slot],
            self.counts[slot, None] ** -0.5,
            self.spread[slot],
        )
        prediction[empty], epistemic_sd[empty], noise[empty] = np.nan, np.inf, np.nan
        return prediction, epistemic_sd, noise


def _bin(values: Array, low: Array, high: Array, bins: int) -> Array:
    return ((values - low) / np.maximum(high - low, 1e-9) * bins).clip(0, bins - 1).astype(np.int64)
