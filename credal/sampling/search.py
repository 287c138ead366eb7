"""The least chain mean over a polytope, exactly, without visiting every leaf."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from ..compiled import jit
from ..sets.polytope import ACCEPT, REJECT, SPLIT, Cell, clip_cell, decide, margin_range
from .pool import Pool, step_plane
from .settings import Settings

NODE_BYTES = 1200  # Python's own objects around a node's arrays


class Minimum(NamedTuple):
    """The best member found, its chain mean, how far below that a leaf may still lie, and the splits made."""

    eta: np.ndarray
    value: float
    gap: float
    splits: int


class _Node(NamedTuple):
    bound: float  # no leaf in the cell has a smaller sum
    order: int
    cell: Cell
    fixed: float  # the sum over the steps on which the whole cell agrees
    segments: np.ndarray  # the other steps, as rows of (first step, state before it, end)
    cut: tuple[int, int]  # the (state, step) whose plane splits the cell most evenly

    @property
    def nbytes(self) -> int:
        return NODE_BYTES + 2 * self.cell.vertices.nbytes + self.segments.nbytes


def search(pool: Pool, cells: list[Cell], settings: Settings) -> Minimum:
    """Find the leaf of least mean by branch and bound. The gap is 0 unless a budget runs out."""
    tree = _Tree(pool)
    for cell in cells:
        tree.add(cell, 0.0, np.array([[0, 0, len(pool.values)]]))
    splits = 0
    while tree.gap and splits < settings.max_splits and tree.nbytes < settings.max_bytes:
        tree.split_lowest()
        splits += 1
    values = pool.chain_values(tree.eta)
    return Minimum(tree.eta, float(values.mean()), tree.gap / len(values), splits)


class _Tree:
    """The cells that may still hold the minimum, lowest bound first, and the best member so far."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool._replace(values=pool.values - pool.values.min())  # rounding then follows the spread
        self.tolerance = 1e-13 * self.pool.values.sum()
        self.heap: list[_Node] = []
        self.order, self.nbytes = itertools.count(), 0
        self.best, self.eta = np.inf, np.empty(0)
        n = len(pool.values) + 1
        self.scratch = np.empty(n, np.int64), np.empty(n), np.empty((n, 3), np.int64)

    @property
    def gap(self) -> float:
        gap = self.best - self.heap[0].bound if self.heap else 0.0
        return gap if gap > self.tolerance else 0.0

    def add(self, cell: Cell, fixed: float, segments: np.ndarray) -> None:
        agreed, least, segments, cut = _bound(self.pool, cell.vertices, segments, *self.scratch)
        node = _Node(fixed + agreed + least, next(self.order), cell, fixed + agreed, segments, cut)
        if node.bound >= self.best - self.tolerance:
            return
        centre = cell.vertices.sum(axis=0, keepdims=True) / len(cell.vertices)
        total = node.fixed + _bound(self.pool, centre, segments, *self.scratch)[0]
        if total < self.best:
            self.best, self.eta = total, centre[0]
        if len(segments):
            heapq.heappush(self.heap, node)
            self.nbytes += node.nbytes

    def split_lowest(self) -> None:
        node = heapq.heappop(self.heap)
        self.nbytes -= node.nbytes
        normal = np.empty(node.cell.vertices.shape[1])
        offset = step_plane(self.pool, *node.cut, normal)
        for accepting in (True, False):
            self.add(Cell(*clip_cell(*node.cell, normal, offset, accepting)), node.fixed, node.segments)


@jit()
def _bound(
    pool: Pool,
    vertices: np.ndarray,
    segments: np.ndarray,
    states: np.ndarray,
    sums: np.ndarray,
    left: np.ndarray,
) -> tuple[float, float, np.ndarray, tuple[int, int]]:
    """Run a cell's chains over ``segments``, keeping every state they may be in with its least sum.

    Whenever one state is left the chains have coalesced, so what follows does not depend on what came before.

    Returns:
        The sum over the steps that are now agreed, a lower bound on the sum over the rest, the rest as
        segments, and the step to cut on.
    """
    normal = np.empty(vertices.shape[1])
    agreed, least, n_left, widest_cut, cut = 0.0, 0.0, 0, 0.0, (0, 0)
    for row in range(len(segments)):
        first, origin, end = segments[row, 0], segments[row, 1], segments[row, 2]
        states[0], sums[0], live = origin, 0.0, 1
        for t in range(first, end):
            staying, accepted = 0, np.inf
            for i in range(live):
                low, high = margin_range(vertices, normal, step_plane(pool, states[i], t, normal))
                outcome = decide(low, high)
                if outcome == SPLIT and min(high, -low) > widest_cut:
                    widest_cut, cut = min(high, -low), (states[i], t)
                if outcome != REJECT:
                    accepted = min(accepted, sums[i])
                if outcome != ACCEPT:
                    states[staying], sums[staying] = states[i], sums[i]
                    staying += 1
            states[staying], sums[staying] = t, accepted
            live, lowest = staying + (accepted < np.inf), np.inf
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
