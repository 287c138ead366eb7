"""The way from a user's rows to those that the network and the density see, and back."""

import numpy as np

from ..common.arrays import Array
from ..common.reservoir import TrainingSet
from ..common.state import Stateful
from .neighbours import lone_outliers
from .trend import Trend
from .warp import Warp

CONTEXT = 2048
"""How many earlier rows a batch's outliers are judged beside."""


class Preprocessing(Stateful):
    """Leaves out outliers, warps skewed columns, and takes a trend off the outputs. At first it does nothing.

    Args:
        max_outliers: Beyond this share of the rows, or of 100, outliers are a mode of the data.

    Attributes:
        outliers: How many rows have been left out.
        limits: The least and greatest of each output.
    """

    state_keys = ("x_warp", "y_warp", "trend", "outliers", "limits")

    def __init__(self, max_outliers: float) -> None:
        self.max_outliers = max_outliers
        # Outputs get a milder warp: a logarithm down to the least would magnify their noise there.
        self.x_warp, self.y_warp, self.trend = Warp(0.01), Warp(0.25), Trend()
        self.outliers, self.limits = 0, np.array([[np.inf], [-np.inf]])

    def admit(self, x: Array, y: Array, data: TrainingSet, centres: Array) -> tuple[Array, Array]:
        """Learns from rows that are about to join `data`, and encodes those that are no outliers.

        The warps are chosen again whenever the units are, unless a trend was fitted in them.
        """
        if not (usual := self._usual(x, y, data)).any():
            return x[:0], y[:0]
        x, y = x[usual], y[usual]
        self.limits = np.array([np.minimum(self.limits[0], y.min(0)), np.maximum(self.limits[1], y.max(0))])
        if data.due(len(x)) and not self.trend.fitted:
            self._refit(x, y, data, centres)
        x, y = self.encode(x, y)
        if self.trend.fitted and data.clips(np.hstack([x, y])):
            data.scaled_at = 0  # residuals on new ground can dwarf those that set the units
        return x, y

    def _usual(self, x: Array, y: Array, data: TrainingSet) -> Array:
        """Which new rows are no outliers, among themselves and those in `data`."""
        old_x, old_y = self._original(data.kept[:: len(data.kept) // CONTEXT + 1], data)
        wild = lone_outliers(self.x_warp(np.vstack([x, old_x])), np.vstack([y, old_y]))[: len(y)]
        wild &= self.outliers + wild.sum() <= self.max_outliers * max(data.seen + len(y), 100)
        self.outliers += int(wild.sum())
        return ~wild

    def _original(self, rows: Array, data: TrainingSet) -> tuple[Array, Array]:
        x, y = rows[:, data.inputs], rows[:, data.outputs]
        return self.x_warp.inverse(x), self.y_warp.inverse(y + self.offset(x))

    def _refit(self, x: Array, y: Array, data: TrainingSet, centres: Array) -> None:
        """Chooses the warps for these rows and those in `data`, and moves `data` and `centres` to them."""
        seen = np.vstack([data.low, data.high, data.kept]) if data.seen else data.kept
        (old_x, old_y), centres[:] = self._original(seen, data), self.x_warp.inverse(centres)
        self.x_warp.fit(np.vstack([old_x, x]))
        self.y_warp.fit(np.vstack([old_y, y]))
        if data.seen:
            seen = np.hstack([self.x_warp(old_x), self.y_warp(old_y)])
            data.low, data.high, data.kept[:], centres[:] = seen[0], seen[1], seen[2:], self.x_warp(centres)

    def offset(self, x: Array) -> Array:
        """The trend at warped inputs, `(n, k)`, or a column of 0."""
        return self.trend(x) if self.trend.fitted else np.zeros((len(x), 1))

    def encode(self, x: Array, y: Array) -> tuple[Array, Array]:
        """A user's rows as the model sees them."""
        x = self.x_warp(x)
        return x, self.y_warp(y) - self.offset(x)

    def decode(self, x: Array, outputs: Array) -> Array:
        """Outputs `(n, candidates, k)` for warped inputs, in a user's units and inside the range seen."""
        if not (self.trend.fitted or len(self.y_warp.columns)):
            return outputs
        return self.y_warp.inverse(outputs + self.offset(x)[:, None]).clip(*self.limits)

    def moments(self, x: Array, weight: Array, mean: Array, sd: Array) -> tuple[Array, Array]:
        """The mean and standard deviation, `(n, k)`, of what `decode` makes of a mixture, by quadrature."""
        nodes, masses = np.polynomial.hermite_e.hermegauss(9)
        y = self.decode(x, np.hstack([mean + node * sd for node in nodes]))
        shares = np.hstack([weight * mass / masses.sum() for mass in masses])
        centre = (shares * y).sum(1)
        return centre, np.sqrt((shares * (y - centre[:, None]) ** 2).sum(1))
