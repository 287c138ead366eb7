"""Johnson's S_U transform, for columns that a long tail or an outlier would squeeze into a point."""

import numpy as np

from ..common.arrays import Array
from ..common.state import Stateful

MIN_GAIN = 0.5
"""A column is warped if that raises the normal log likelihood of each value by this much..."""
PENALTY = 5.0
"""...and of all together by this much more, which a few values do not reach by chance."""
MAX_VALUES = 512


def _best_warp(column: Array, linear_share: float) -> tuple[float, float]:
    """The centre and width that make the distinct values most nearly normal. A width of 0 is no warp."""
    values = np.unique(column)
    values = values[np.linspace(0, len(values) - 1, min(len(values), MAX_VALUES)).round().astype(int)]
    if len(values) < 3:
        return 0.0, 0.0
    centres = np.quantile(values, [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1], method="lower")
    offsets = values - centres[:, None]
    widths = np.quantile(abs(offsets), np.geomspace(linear_share, 0.5, 5), axis=1, method="higher")[..., None]
    log_slopes = -np.log(np.hypot(offsets, widths)).mean(-1)
    gains = log_slopes + np.log(values.std() / np.arcsinh(offsets / widths).std(-1))
    width, centre = np.unravel_index(gains.argmax(), gains.shape)
    worthwhile = gains.max() > MIN_GAIN + PENALTY / len(values)
    return (centres[centre], widths[width, centre, 0]) if worthwhile else (0.0, 0.0)


class Warp(Stateful):
    """Maps some columns to arcsinh((value - centre) / width): linear near the centre, a logarithm far off.

    Columns are the last axis. Until `fit`, it leaves them all as they are.

    Args:
        linear_share: At least this share of a column's values lie within a width of the centre.
    """

    state_keys = ("columns", "centre", "width")

    def __init__(self, linear_share: float) -> None:
        self.linear_share = linear_share
        self.columns, self.centre, self.width = np.zeros(0, int), np.zeros(0), np.zeros(0)

    def fit(self, rows: Array) -> None:
        centre, width = np.transpose([_best_warp(column, self.linear_share) for column in rows.T])
        self.columns = np.flatnonzero(width)
        self.centre, self.width = centre[self.columns], width[self.columns]

    def __call__(self, rows: Array) -> Array:
        return self._with(rows, np.arcsinh((rows[..., self.columns] - self.centre) / self.width))

    def inverse(self, rows: Array) -> Array:
        return self._with(rows, self.centre + self.width * np.sinh(rows[..., self.columns].clip(-300, 300)))

    def log_slope(self, rows: Array) -> Array:
        """The log determinant of the warp's Jacobian at each row."""
        return -np.log(np.hypot(rows[..., self.columns] - self.centre, self.width)).sum(-1)

    def _with(self, rows: Array, values: Array) -> Array:
        if len(self.columns):
            rows = rows.copy()
            rows[..., self.columns] = values
        return rows
