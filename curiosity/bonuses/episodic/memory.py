"""Memories of each env's current episode."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from ...common.arrays import Array
from ...common.compiled import jit
from ...common.moments import Moments
from ...common.state import Stateful, filled, state_of
from ...transitions import Transitions


class EpisodicMemory(Stateful, ABC):
    """Shows a subclass every observation of an episode once, the first one included."""

    state_keys: ClassVar[tuple[str, ...]] = ("lengths",)

    def __init__(self, n_envs: int) -> None:
        self.lengths = np.zeros(n_envs, np.int64)

    @abstractmethod
    def add(self, obs: Array, envs: Array) -> Array:
        """Returns each observation's factor, and stores it. An env whose length is 0 starts afresh."""

    def visit(self, batch: Transitions) -> Array:
        lengths = self.lengths[batch.env]
        if not lengths.all():
            starts = batch[lengths == 0]
            self.add(starts.before, starts.env)
            self.lengths[starts.env] = 1
        factors = self.add(batch.after, batch.env)
        self.lengths[batch.env] += 1
        return factors

    def clear(self, envs: Array) -> None:
        self.lengths[envs] = 0


class EmbeddingMemory(EpisodicMemory):
    """Keeps the embeddings of the last `capacity` observations of each episode, as columns."""

    def __init__(self, n_envs: int, size: int, capacity: int) -> None:
        super().__init__(n_envs)
        self.embeddings = np.zeros((n_envs, size, capacity), np.float32)

    def store(self, points: Array, envs: Array) -> None:
        self.embeddings[envs, :, self.lengths[envs] % self.embeddings.shape[2]] = points

    def state_dict(self) -> dict[str, Any]:
        rows = self.embeddings.mT
        return super().state_dict() | {"embeddings": state_of(rows[filled(rows, self.lengths)])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.embeddings = np.zeros((len(self.lengths), *self.embeddings.shape[1:]), np.float32)
        self.embeddings.mT[filled(self.embeddings.mT, self.lengths)] = state["embeddings"].numpy()


@jit()
def _count(obs: Array, envs: Array, lengths: Array, keys: Array, grids: Array, grid: Array) -> Array:
    counts = np.ones(len(envs))
    for row, env in enumerate(envs):
        size = lengths[env] % keys.shape[1]
        if size == 0:
            grids[env] = grid
        key = np.uint64(1)
        for i in range(len(grid)):
            cell = np.int64(np.rint(min(max(obs[row, i] * grids[env, i], -1e18), 1e18)))
            key = (key + np.uint64(cell)) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(32)
        seen, earlier = 0, keys[env]
        for i in range(size):
            seen += earlier[i] == key
        counts[row] += seen
        earlier[size] = key
    return counts


class Counts(EpisodicMemory):
    """How often this episode has been in the cell of each observation, this visit included.

    Cells are `resolution` standard deviations wide, as those stood when the episode began. Counting starts
    again when they are first known, and after `CAPACITY` observations.
    """

    state_keys = ("grids", "scaled")

    CAPACITY = 2048

    def __init__(self, n_envs: int, observations: Moments, resolution: float) -> None:
        super().__init__(n_envs)
        self.observations, self.resolution = observations, resolution
        self.keys = np.zeros((n_envs, self.CAPACITY), np.uint64)
        self.grids = np.zeros((n_envs, len(observations.mean)))
        self.scaled = False

    def visit(self, batch: Transitions) -> Array:
        if not self.scaled and self.observations.count:  # until now, cells were in the env's own units
            self.scaled, self.lengths[:] = True, 0
        return super().visit(batch)

    def add(self, obs: Array, envs: Array) -> Array:
        grid = self.observations.precision / self.resolution
        return _count(obs, envs, self.lengths, self.keys, self.grids, grid)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"keys": state_of(self.keys[filled(self.keys, self.lengths)])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.keys[filled(self.keys, self.lengths)] = state["keys"].numpy()
