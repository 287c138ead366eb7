"""Rows that belong together: near neighbours, copies of one row, and outliers that have no like nearby."""

import numpy as np

from ..common.arrays import Array
from ..common.outliers import far_out

FOLDS = 8
MIN_DISTINCT = 30
"""Among fewer distinct values, equal ones are no sign of copying."""
GAP = 2
"""Empty octaves of distance from the median, beyond which outputs are outliers."""


def nearest(points: Array, queries: Array, count: int) -> tuple[Array, Array]:
    """The distances and indices of the points nearest to each query, `(len(queries), count)` at most."""
    from sklearn.neighbors import NearestNeighbors  # slow to import, and no bonus needs it

    algorithm = "kd_tree" if points.shape[1] <= 6 else "brute"  # its own choice is too fond of trees
    return (
        NearestNeighbors(n_neighbors=min(count, len(points)), algorithm=algorithm)
        .fit(points)
        .kneighbors(queries)
    )


def row_labels(rows: Array) -> Array:
    """Numbers from 0, which equal rows share. A hash is far faster than `np.unique` along an axis."""
    bits = np.ascontiguousarray(rows + 0.0).view(np.uint64)
    keys = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64)
    _, first, labels = np.unique((bits ^ (bits >> 32)) @ keys, return_index=True, return_inverse=True)
    return first.argsort().argsort()[labels]  # by first appearance, so that units do not matter


def originals(x: Array, y: Array) -> Array:
    """Numbers from 0, which the copies of one measurement share, as after a join.

    Copies are equal rows, or share a rare output. On a lattice, as in a grid world, equal rows are expected,
    and each is a measurement of its own.
    """
    rows = np.hstack([x, y])
    row, outcome = row_labels(rows), row_labels(y)
    distinct, counts = row.max() + 1, np.bincount(outcome)
    if distinct < MIN_DISTINCT or all(len(np.unique(column)) <= min(distinct / 2, 100) for column in rows.T):
        return np.arange(len(y))
    rare = (counts[outcome] <= len(y) / MIN_DISTINCT) & (len(counts) >= MIN_DISTINCT)
    return np.unique(np.where(rare, -1 - outcome, row), return_inverse=True)[1]


def assign_folds(groups: Array, rng: np.random.Generator) -> Array:
    """A random fold for each row. Copies share theirs, or a memorised row would pass for a predicted one."""
    return rng.permutation(groups.max() + 1)[groups] % FOLDS


def lone_outliers(x: Array, y: Array) -> Array:
    """Which rows have an output far beyond all the usual ones, though most of their neighbours do not."""
    if (wild := far_out(y, GAP)).any():
        points = (x - x.mean(0)) / np.where(np.ptp(x, axis=0) > 0, x.std(0), 1)
        wild[wild] = wild[nearest(points, points[wild], 5)[1]].mean(1) < 0.5
    return wild
