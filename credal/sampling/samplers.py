"""Samplers whose every step is decided by a plane, so that `branch` can run them for a whole credal set."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..sets.base import CredalSet
from .pool import Pool


class Sampler(Protocol):
    """One sequence of random numbers, applied to a batch of branches.

    Attributes:
        start: The first state, as a batch of one.
        counted: Whether each step counts towards the mean.
    """

    start: np.ndarray
    counted: np.ndarray

    def propose(self, t: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each branch's candidate, and the normal and offset of the plane that decides on it."""

    def score(self, t: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
        """Return what step ``t`` adds to each branch's sum and to its count."""


class Independence:
    """Metropolis-Hastings in which step ``t`` proposes the pool's point ``t`` to every branch."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.start, self.counted = pool, np.zeros(1, np.int64), pool.counted

    def propose(self, t: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pool = self.pool
        normals = (pool.statistic[t] - pool.statistic[: t + 1]).take(states, axis=0)
        return np.full_like(states, t), normals, pool.base[t] - pool.base[states] - pool.log_v[t]

    def score(self, t: int, states: np.ndarray) -> tuple[np.ndarray, int]:
        return self.pool.values[states], 1


class Rejection:
    """Rejection sampling under one envelope for the whole set: the pool's greatest weight at any vertex.

    The normaliser is not linear in ``eta``, so it cannot enter the test. Its best linear fit can, and keeps
    the vertices' acceptance rates alike.
    """

    def __init__(self, pool: Pool, vertices: np.ndarray) -> None:
        peaks = np.array([(pool.statistic @ vertex + pool.base).max() for vertex in vertices])
        slope = np.linalg.lstsq(np.column_stack([vertices, np.ones(len(vertices))]), peaks)[0][:-1]
        self.normals = pool.statistic - slope
        self.offsets = pool.base - (peaks - vertices @ slope).max() - pool.log_v
        self.values, self.start, self.counted = pool.values, np.full(1, -1), np.ones_like(pool.counted)

    def propose(self, t: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        normals = np.tile(self.normals[t], (len(states), 1))
        return np.full_like(states, t), normals, np.full(len(states), self.offsets[t])

    def score(self, t: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values[t] * (states == t), states == t


class Walk:
    """Random-walk Metropolis, with moves of ``step`` times each coordinate's spread.

    A Gaussian walk adds the same move to every branch, so branches never meet again. A lattice walk proposes
    the nearest node of a randomly shifted lattice. That is a uniform, symmetric move too, but nearby branches
    propose the same point and share its evaluation.
    """

    def __init__(
        self,
        f: Callable[[np.ndarray], np.ndarray],
        credal_set: CredalSet,
        counted: np.ndarray,
        rng: np.random.Generator,
        lattice: bool = True,
        step: float = 2.0,
    ) -> None:
        start, spread = credal_set.walk_start(rng)
        self.f, self.credal_set, self.counted, self.lattice = f, credal_set, counted, lattice
        self.start, self.scale = start[None], step * spread / np.sqrt(len(start))
        if credal_set.terms(self.start)[1][0] == -np.inf:
            raise ValueError(f"the walk would start outside the support, at {start}")
        shape = len(counted), len(start)
        self.noise = rng.random(shape) if lattice else rng.standard_normal(shape)
        self.log_v = -rng.exponential(size=len(counted))
        self._known: dict[bytes, float] = {}

    def move(self, t: int, states: np.ndarray) -> np.ndarray:
        """Return the point that step ``t`` proposes from each state."""
        if not self.lattice:
            return states + self.scale * self.noise[t]
        spacing = np.sqrt(12) * self.scale
        return spacing * (self.noise[t] + np.floor(states / spacing - self.noise[t] + 0.5))

    def propose(self, t: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        candidates, n = self.move(t, states), len(states)
        statistic, log_base = self.credal_set.terms(np.concatenate([candidates, states]))
        return candidates, statistic[:n] - statistic[n:], log_base[:n] - log_base[n:] - self.log_v[t]

    def score(self, t: int, states: np.ndarray) -> tuple[np.ndarray, int]:
        rows = np.ascontiguousarray(states).view(f"V{states[0].nbytes}")[:, 0]
        distinct, first, which = np.unique(rows, return_index=True, return_inverse=True)
        keys = distinct.tolist()
        values = np.array([self._known.get(key, np.nan) for key in keys])
        if (new := np.isnan(values)).any():
            values[new] = self.f(states[first[new]])
        self._known = dict(zip(keys, values, strict=True))  # a point that every branch has left never returns
        return values[which], 1

    def chains(self, members: np.ndarray) -> np.ndarray:
        """Return the counted states of the ordinary chain of each member, ``(steps, members, width)``."""
        states, path = np.repeat(self.start, len(members), axis=0), []
        for t in range(len(self.counted)):
            candidates, normals, offsets = self.propose(t, states)
            states = np.where(((normals * members).sum(axis=1) + offsets > 0)[:, None], candidates, states)
            path.append(states)
        return np.array(path)[self.counted]
