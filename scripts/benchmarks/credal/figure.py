"""The picture of docs/credal.md: the FrozenLake example's split polytope, and its branching chain."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from ....credal.sampling.branching import Leaves, branch
from ....credal.sampling.pool import Pool, draw_pool
from ....credal.sampling.samplers import Independence
from ....credal.sampling.search import search
from ....credal.sets.polytope import cells_of
from .cases import LAKE_SET, NO_BUDGET, lake_value


def branching_figure() -> Figure:
    """The leaves after 60 steps, beside the chains of the first 30."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_polytope(left, *_lake_chain(60, burn_in=10))
    _draw_chains(right, *_lake_chain(30, burn_in=0))
    return figure


def _lake_chain(n: int, burn_in: int) -> tuple[Pool, Leaves, np.ndarray]:
    """The pool, all leaves, and a member of the least one."""
    rng, cells = np.random.default_rng(0), cells_of(LAKE_SET.vertices)
    pool = draw_pool(lambda points: lake_value(LAKE_SET.outcomes(points)), LAKE_SET, n, rng, burn_in)
    return pool, branch(Independence(pool), cells, NO_BUDGET), search(pool, cells, NO_BUDGET).eta


def _draw_polytope(axes: Any, pool: Pool, leaves: Leaves, least: np.ndarray) -> None:
    polygons = []
    for leaf in range(len(leaves)):
        corners = np.array([_beta_shapes(vertex) for vertex in leaves.vertices(leaf)])
        polygons.append(corners[np.argsort(np.arctan2(*(corners - corners.mean(axis=0)).T))])
    shapes = PolyCollection(polygons, array=leaves.means, edgecolors="white", linewidths=0.25)
    axes.add_collection(shapes)
    axes.plot(*_beta_shapes(least), "*", color="crimson", ms=13, mec="white", label="least leaf")
    axes.figure.colorbar(shapes, label="chain mean")
    axes.set(xlabel="a", ylabel="b", title=f"The set of Beta(a, b) after 60 steps: {len(leaves)} leaves")
    axes.legend(frameon=False)


def _draw_chains(axes: Any, pool: Pool, leaves: Leaves, least: np.ndarray) -> None:
    rates = LAKE_SET.outcomes(pool.points)
    paths = np.array([pool.chain(leaves.vertices(leaf).mean(axis=0)) for leaf in range(len(leaves))])
    for t in range(1, paths.shape[1]):
        for move, count in zip(*np.unique(paths[:, t - 1 : t + 1], axis=0, return_counts=True), strict=True):
            width = 0.5 + 4 * count / len(paths)
            axes.plot([t - 1, t], rates[move], color="steelblue", linewidth=width, alpha=0.7)
    axes.plot(rates[pool.chain(least)], color="crimson", linewidth=1.2, label="least leaf")
    axes.plot(rates, ".", color="black", label="shared proposals")
    title = f"The first 30 steps: {len(leaves)} chains part and meet"
    axes.set(xlabel="step", ylabel="success rate", title=title)
    axes.margins(y=0.15)
    axes.legend(frameon=False, ncols=2, loc="lower left")


def _beta_shapes(eta: np.ndarray) -> tuple[float, float]:
    member = LAKE_SET.parameters(eta)
    return member["mean"] * member["concentration"], (1 - member["mean"]) * member["concentration"]
