"""The branching chain in full: every leaf, advanced in step, with two optional heuristics."""

import numpy as np
from scipy import special

from ..compiled import jit
from ..sets.polytope import ACCEPT, REJECT, SPLIT, Cell, clip_cell, decide, margin_range
from .intervals import Mean, batch_mean
from .samplers import Sampler
from .settings import Settings

MAX_BATCHES = 32  # when full, neighbours merge, so a chain of any length has 16 to 32


class Leaves:
    """The live branches: a cell of the polytope each, in which all members have drawn the same sample.

    Attributes:
        complete: Whether the chains ran to their end; if not, a budget stopped them all at the same step.
        splits: Splits made.
        work: Steps taken, summed over branches.
    """

    def __init__(self, cells: list[Cell], start: np.ndarray) -> None:
        self._vertices, self._facets = (np.concatenate(arrays) for arrays in zip(*cells, strict=True))
        self._edges = np.cumsum([0] + [len(cell.vertices) for cell in cells])
        self._states, self._waited = np.repeat(start, len(cells), axis=0), np.zeros(len(cells), np.int64)
        self._sums, self._counts = np.zeros(len(cells)), np.zeros(len(cells))  # of the open batch
        # Closed batches are shared by all descendants of a branch, so that a split does not copy them.
        self._closed, self._ancestors = np.zeros((len(cells), 2, 0)), np.arange(len(cells))
        self._scored, self._batch_length = 0, 1
        self.complete, self.splits, self.work = False, 0, 0

    def __len__(self) -> int:
        return len(self._states)

    def vertices(self, leaf: int) -> np.ndarray:
        """Return the extreme points of one leaf."""
        return self._vertices[self._edges[leaf] : self._edges[leaf + 1]]

    @property
    def counts(self) -> np.ndarray:
        """The size of each leaf's sample."""
        return self._closed[:, 1].sum(axis=1)[self._ancestors] + self._counts

    @property
    def means(self) -> np.ndarray:
        """The mean of each leaf's sample; NaN where it is empty."""
        sums, counts = self._closed[:, 0].sum(axis=1)[self._ancestors] + self._sums, self.counts
        return sums / np.where(counts, counts, np.nan)

    def mean(self, leaf: int) -> Mean:
        """Return one leaf's mean with its error."""
        sums, counts = self._closed[self._ancestors[leaf]]
        return batch_mean(np.append(sums, self._sums[leaf]), np.append(counts, self._counts[leaf]))

    def _step(self, sampler: Sampler, t: int, settings: Settings) -> bool:
        """Take step ``t`` in every branch, unless its splits would break a budget."""
        candidates, normals, offsets = sampler.propose(t, self._states)
        outcomes = _decisions(self._vertices, self._edges, normals, offsets)
        if settings.postpone:
            waits = (outcomes == SPLIT) & (self._waited < settings.postpone)
            outcomes[waits], self._waited = REJECT, (self._waited + 1) * waits
        copies = 1 + (outcomes == SPLIT)
        size = int(copies.sum())
        splits = self.splits + size - len(self)
        if splits > settings.max_splits or size * self._peak_bytes_per_leaf() > settings.max_bytes:
            return False
        self.splits, self.work = splits, self.work + len(self)
        self._states[outcomes == ACCEPT] = candidates[outcomes == ACCEPT]
        if size > len(self):
            self._copy(copies, normals, offsets)
            self._states[np.cumsum(copies)[copies == 2] - 1] = candidates[copies == 2]
        return True

    def _peak_bytes_per_leaf(self) -> float:
        """Old and new copies of the batches and of the cells coexist, beside a step's own arrays."""
        return 2 * 16 * MAX_BATCHES + (6 * self._vertices.nbytes + 16 * self._states.nbytes) / len(self) + 200

    def _copy(self, copies: np.ndarray, normals: np.ndarray, offsets: np.ndarray) -> None:
        """Drop, keep or split each branch, as it has 0, 1 or 2 copies."""
        self._vertices, self._facets, self._edges = _divide(
            self._vertices, self._facets, self._edges, copies, normals, offsets
        )
        parents = np.repeat(np.arange(len(self)), copies)
        self._states, self._waited = self._states[parents], self._waited[parents]
        self._sums, self._counts = self._sums[parents], self._counts[parents]
        self._ancestors = self._ancestors[parents]

    def _record(self, values: np.ndarray, counts: np.ndarray | int) -> None:
        self._sums += values
        self._counts += counts
        self._scored += 1
        if self._scored % self._batch_length:
            return
        self._closed = self._closed[self._ancestors]
        self._closed = np.dstack([self._closed, np.column_stack([self._sums, self._counts])])
        self._ancestors, self._sums, self._counts = np.arange(len(self)), *np.zeros((2, len(self)))
        if self._closed.shape[2] == MAX_BATCHES:
            self._closed = self._closed[..., ::2] + self._closed[..., 1::2]
            self._batch_length *= 2

    def _race(self, level: float) -> None:
        """Drop the branches that a paired t test on batch means puts above the leader."""
        batches = self._closed[:, 0] / self._batch_length
        excess, n = batches - batches[batches.sum(axis=1).argmin()], batches.shape[1]
        critical = -special.stdtrit(n - 1, level / len(self))
        survives = excess.mean(axis=1) <= critical * excess.std(axis=1, ddof=1) / np.sqrt(n)
        self._copy(survives.astype(np.int64), np.empty((0, 0)), np.empty(0))


def branch(sampler: Sampler, cells: list[Cell], settings: Settings) -> Leaves:
    """Run a sampler for all members at once, splitting a cell whenever its members disagree on a step.

    It stops early rather than break the budget in ``settings``, which also holds the two heuristics.
    """
    leaves = Leaves(cells, sampler.start)
    doubling = (settings.race_start << power for power in range(40))
    tests = [steps for steps in doubling if settings.race and steps < sampler.counted.sum()]
    for t, kept in enumerate(sampler.counted):
        if not leaves._step(sampler, t, settings):
            return leaves
        if kept:
            leaves._record(*sampler.score(t, leaves._states))
            if leaves._scored in tests:
                leaves._race(settings.race_level / len(tests))
    leaves.complete = True
    return leaves


@jit()
def _decisions(
    vertices: np.ndarray, edges: np.ndarray, normals: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    outcomes = np.empty(len(offsets), np.int8)
    for i in range(len(offsets)):
        low, high = margin_range(vertices[edges[i] : edges[i + 1]], normals[i], offsets[i])
        outcomes[i] = decide(low, high)
    return outcomes


@jit()
def _divide(
    vertices: np.ndarray,
    facets: np.ndarray,
    edges: np.ndarray,
    copies: np.ndarray,
    normals: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return packed cells with each left out, kept, or replaced by its rejecting and accepting parts."""
    d, room, n_cells = vertices.shape[1], len(vertices), 0
    for i in range(len(copies)):
        room, n_cells = room + (copies[i] == 2) * d * (edges[i + 1] - edges[i]), n_cells + copies[i]
    points, ids = np.empty((room, d)), np.empty((room, d), np.int64)
    ends, cell = np.zeros(n_cells + 1, np.int64), 0
    for i in range(len(copies)):
        for side in range(copies[i]):
            own, own_ids = vertices[edges[i] : edges[i + 1]], facets[edges[i] : edges[i + 1]]
            if copies[i] == 2:
                own, own_ids = clip_cell(own, own_ids, normals[i], offsets[i], side == 1)
            for row in range(len(own)):
                for axis in range(d):
                    points[ends[cell] + row, axis] = own[row, axis]
                    ids[ends[cell] + row, axis] = own_ids[row, axis]
            ends[cell + 1] = ends[cell] + len(own)
            cell += 1
    return points[: ends[-1]], ids[: ends[-1]], ends
