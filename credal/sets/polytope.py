"""Polytopes tracked by their extreme points, and the one rule by which every sampler splits them.

A Metropolis-Hastings step accepts under natural parameter ``eta`` when ``normal @ eta + offset > 0``.
That margin is linear, so its signs at a cell's vertices decide the step for the whole cell.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, Delaunay

from ..compiled import jit

MAX_DIMENSION = 4  # leaves grow like n ** dimension
REJECT, ACCEPT, SPLIT = 0, 1, 2
ON_PLANE = 1e-11  # chains meet earlier cuts again, and rounding must not make those split anew


class Cell(NamedTuple):
    """A simple polytope: two vertices form an edge when they share all but one of their facets.

    Attributes:
        vertices: Extreme points, ``(m, d)``.
        facets: For each vertex, the ids of the ``d`` facets that meet there, ``(m, d)``.
    """

    vertices: np.ndarray
    facets: np.ndarray


@jit(inline="always")
def margin_range(vertices: np.ndarray, normal: np.ndarray, offset: float) -> tuple[float, float]:
    """Return the least and the greatest margin of a step over a cell."""
    low, high = np.inf, -np.inf
    for i in range(len(vertices)):
        margin = offset
        for axis in range(len(normal)):
            margin += vertices[i, axis] * normal[axis]
        low, high = min(low, margin), max(high, margin)
    return low, high


@jit(inline="always")
def decide(low: float, high: float) -> int:
    """Return whether the members of a cell all reject a step, all accept it, or disagree."""
    if high <= ON_PLANE:
        return REJECT
    return ACCEPT if low >= -ON_PLANE else SPLIT


@jit()
def clip_cell(
    vertices: np.ndarray, facets: np.ndarray, normal: np.ndarray, offset: float, accepting: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and facets of the part of a cell that accepts a step, or of the other part."""
    m, d = vertices.shape
    margins = np.array([margin_range(vertices[i : i + 1], normal, offset)[0] for i in range(m)])
    points, ids = np.empty((m * (d + 1), d)), np.empty((m * (d + 1), d), np.int64)
    size, new_facet = 0, facets.max() + 1
    for i in range(m):
        if (margins[i] > ON_PLANE) != accepting:
            continue
        for axis in range(d):
            points[size, axis], ids[size, axis] = vertices[i, axis], facets[i, axis]
        size += 1
        for j in range(m):
            if (margins[j] > ON_PLANE) != accepting and _is_edge(facets, i, j, ids[size]):
                share = min(max(margins[i] / (margins[i] - margins[j]), 0.0), 1.0)
                for axis in range(d):
                    points[size, axis] = vertices[i, axis] + share * (vertices[j, axis] - vertices[i, axis])
                ids[size, d - 1] = new_facet
                size += 1
    return points[:size].copy(), ids[:size].copy()


@jit(inline="always")
def _is_edge(facets: np.ndarray, i: int, j: int, shared: np.ndarray) -> bool:
    """Return whether two vertices are neighbours, and write the facets they share into ``shared``."""
    count = 0
    for a in range(len(shared)):
        for b in range(len(shared)):
            if facets[i, a] == facets[j, b]:
                shared[count] = facets[i, a]
                count += 1
    return count == len(shared) - 1


def cells_of(points: np.ndarray) -> list[Cell]:
    """Cover the convex hull of ``(m, d)`` points with simple polytopes: itself, or else simplices."""
    d = points.shape[1]
    if d > 1:
        hull = ConvexHull(points)
        vertices = points[hull.vertices]
        # Qhull lists a facet once for each triangle on it.
        touches = np.unique(
            np.abs(vertices @ hull.equations[:, :-1].T + hull.equations[:, -1]) < 1e-9, axis=1
        )
        if (touches.sum(axis=1) == d).all():
            return [Cell(vertices, np.nonzero(touches)[1].reshape(-1, d).copy())]
    facets = np.array([np.delete(np.arange(d + 1), i) for i in range(d + 1)])
    return [Cell(simplex, facets) for simplex in _simplices(points)]


def grid_of(points: np.ndarray, steps: int) -> np.ndarray:
    """Return a lattice over the convex hull of ``points``, with ``steps`` steps along each edge."""
    corners = list(combinations_with_replacement(range(points.shape[1] + 1), steps))
    grid = np.concatenate([simplex[corners].mean(axis=1) for simplex in _simplices(points)])
    return grid[np.unique(grid.round(9) + 0.0, axis=0, return_index=True)[1]]


def _simplices(points: np.ndarray) -> np.ndarray:
    if points.shape[1] == 0:
        return points[None, :1]
    if points.shape[1] == 1:
        return np.array([[points.min(axis=0), points.max(axis=0)]])
    simplices = points[Delaunay(points).simplices]
    return simplices[np.abs(np.linalg.det(simplices[:, 1:] - simplices[:, :1])) > 1e-12]
