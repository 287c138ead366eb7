"""The least chain mean over a polytope, exactly, without visiting every leaf."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np
from numba import njit

from ..sets.polytope import ACCEPT, REJECT, SPLIT, Cell, margin_range, part, verdict
from .pool import Pool, step_plane

NODE_BYTES = 1200  # Python's own objects around a node's arrays


class Minimum(NamedTuple):
    """The best member found, its chain mean, how far below that a leaf may still lie, and the splits made."""

    eta: np.ndarray
    value: float
    gap: float
    splits: int


class _Node(NamedTuple):
    floor: float  # no leaf in the cell has a smaller sum
    order: int
    cell: Cell
    settled: float  # the sum over the steps on which the whole cell agrees
    stretches: np.ndarray  # the other steps, as rows of (first step, state before it, end)
    cut: tuple[int, int]  # the (state, step) whose plane splits the cell most evenly

    @property
    def nbytes(self) -> int:
        return NODE_BYTES + 2 * self.cell.vertices.nbytes + self.stretches.nbytes


def search(pool: Pool, cells: list[Cell], max_splits: float = np.inf, max_bytes: float = np.inf) -> Minimum:
    """Find the leaf of least mean by branch and bound. The gap is 0 unless a budget runs out."""
    tree = _Tree(pool)
    for cell in cells:
        tree.add(cell, 0.0, np.array([[0, 0, len(pool.values)]]))
    splits = 0
    while tree.gap and splits < max_splits and tree.nbytes < max_bytes:
        tree.split_lowest()
        splits += 1
    values = pool.chain_values(tree.eta)
    return Minimum(tree.eta, float(values.mean()), tree.gap / len(values), splits)


class _Tree:
    """The cells that may still hold the minimum, lowest bound first, and the best member so far."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool._replace(
            values=pool.values - pool.values.min()
        )  # so that rounding follows the spread
        self.tolerance = 1e-13 * self.pool.values.sum()
        self.heap: list[_Node] = []
        self.order, self.nbytes = itertools.count(), 0
        self.best, self.eta = np.inf, np.empty(0)
        n = len(pool.values) + 1
        self.scratch = np.empty(n, np.int64), np.empty(n), np.empty((n, 3), np.int64)

    @property
    def gap(self) -> float:
        gap = self.best - self.heap[0].floor if self.heap else 0.0
        return gap if gap > self.tolerance else 0.0

    def add(self, cell: Cell, settled: float, stretches: np.ndarray) -> None:
        agreed, least, stretches, cut = _narrow(self.pool, cell.vertices, stretches, *self.scratch)
        node = _Node(settled + agreed + least, next(self.order), cell, settled + agreed, stretches, cut)
        if node.floor >= self.best - self.tolerance:
            return
        centre = cell.vertices.sum(axis=0, keepdims=True) / len(cell.vertices)
        total = node.settled + _narrow(self.pool, centre, stretches, *self.scratch)[0]
        if total < self.best:
            self.best, self.eta = total, centre[0]
        if len(stretches):
            heapq.heappush(self.heap, node)
            self.nbytes += node.nbytes

    def split_lowest(self) -> None:
        node = heapq.heappop(self.heap)
        self.nbytes -= node.nbytes
        normal = np.empty(node.cell.vertices.shape[1])
        offset = step_plane(self.pool, *node.cut, normal)
        for accepting in (True, False):
            self.add(Cell(*part(*node.cell, normal, offset, accepting)), node.settled, node.stretches)


@njit(cache=True)
def _narrow(
    pool: Pool,
    vertices: np.ndarray,
    stretches: np.ndarray,
    states: np.ndarray,
    sums: np.ndarray,
    left: np.ndarray,
) -> tuple[float, float, np.ndarray, tuple[int, int]]:
    """Run a cell's chains over ``stretches``, keeping every state they may be in with its least sum.

    Whenever one state is left the chains have coalesced, so what follows does not depend on what came before.

    Returns:
        The sum over the steps that are now agreed, a lower bound on the sum over the rest, the rest as
        stretches, and the step to cut on.
    """
    normal = np.empty(vertices.shape[1])
    agreed, least, n_left, thickest, cut = 0.0, 0.0, 0, 0.0, (0, 0)
    for row in range(len(stretches)):
        first, origin, end = stretches[row, 0], stretches[row, 1], stretches[row, 2]
        states[0], sums[0], live = origin, 0.0, 1
        for t in range(first, end):
            staying, entry = 0, np.inf
            for i in range(live):
                low, high = margin_range(vertices, normal, step_plane(pool, states[i], t, normal))
                outcome = verdict(low, high)
                if outcome == SPLIT and min(high, -low) > thickest:
                    thickest, cut = min(high, -low), (states[i], t)
                if outcome != REJECT:
                    entry = min(entry, sums[i])
                if outcome != ACCEPT:
                    states[staying], sums[staying] = states[i], sums[i]
                    staying += 1
            states[staying], sums[staying] = t, entry
            live, lowest = staying + (entry < np.inf), np.inf
            for i in range(live):
                sums[i] += pool.counted[t] * pool.values[states[i]]
                lowest = min(lowest, sums[i])
            if live == 1 and first == t:
                agreed += lowest
            elif live == 1 or t == end - 1:
                left[n_left, 0], left[n_left, 1], left[n_left, 2] = first, origin, t + 1
                least, n_left = least + lowest, n_left + 1
            if live == 1:
                first, origin, sums[0] = t + 1, states[0], 0.0
    return agreed, least, left[:n_left].copy(), cut
