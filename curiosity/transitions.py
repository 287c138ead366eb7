"""The batch of transitions that every bonus scores and learns from, and a ring that stores them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .common.arrays import Array
from .common.compiled import jit


@jit()
def side_by_side(left: Array, right: Array) -> Array:
    """`np.hstack` as float32, at a fraction of its cost on the few rows of one env step."""
    if len(left) != len(right):
        raise ValueError("both sides need the same number of rows")
    joined = np.empty((len(left), left.shape[1] + right.shape[1]), np.float32)
    for row in range(len(left)):
        for i in range(left.shape[1]):
            joined[row, i] = left[row, i]
        for i in range(right.shape[1]):
            joined[row, left.shape[1] + i] = right[row, i]
    return joined


@dataclass(slots=True)
class Transitions:
    """True transitions, in time order: never a jump across a reset.

    Attributes:
        obs: Features before the action, float32 `(n, obs_size)`, in the env's own units, less
            `Features.origin`.
        action: The action that the env received, float32 `(n, action_size)`; discrete parts are one-hot.
        next_obs: Features after the action; at an episode's end, of its last observation.
        env: Which env of the vector made each row, `(n,)`.
    """

    obs: Array
    action: Array
    next_obs: Array
    env: Array

    @property
    def columns(self) -> tuple[Array, Array, Array, Array]:
        return self.obs, self.action, self.next_obs, self.env

    def __len__(self) -> int:
        return len(self.obs)

    def __getitem__(self, rows: Array | slice) -> "Transitions":
        return Transitions(self.obs[rows], self.action[rows], self.next_obs[rows], self.env[rows])

    @staticmethod
    def join(batches: Sequence["Transitions"]) -> "Transitions":
        """One batch with the rows of all, in order."""
        return Transitions(*map(np.concatenate, zip(*(batch.columns for batch in batches), strict=True)))


class TransitionBuffer:
    """Holds the latest `capacity` transitions. Saved replay buffers name this class and its attributes."""

    def __init__(self, capacity: int, obs_size: int, action_size: int) -> None:
        self.obs = np.zeros((capacity, obs_size), np.float32)
        self.action = np.zeros((capacity, action_size), np.float32)
        self.next_obs = np.zeros((capacity, obs_size), np.float32)
        self.env = np.zeros(capacity, np.int64)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.obs))

    def __getitem__(self, rows: Array | slice) -> Transitions:
        return Transitions(self.obs[rows], self.action[rows], self.next_obs[rows], self.env[rows])

    def __setitem__(self, rows: Array | slice, batch: Transitions) -> None:
        self.obs[rows], self.action[rows] = batch.obs, batch.action
        self.next_obs[rows], self.env[rows] = batch.next_obs, batch.env

    def add(self, batch: Transitions) -> None:
        capacity = len(self.obs)
        start = self.added % capacity
        stop = start + len(batch)
        self[slice(start, stop) if stop <= capacity else np.arange(start, stop) % capacity] = batch
        self.added += len(batch)

    def latest(self, n: int) -> Transitions:
        """A copy of the last `n` transitions, or of all if there are fewer, in time order."""
        return self[np.arange(self.added - min(n, len(self)), self.added) % len(self.obs)]

    def sample(self, n: int, rng: np.random.Generator) -> Transitions:
        return self[rng.integers(len(self), size=n)]

    def state_dict(self) -> dict[str, Any]:
        return {"rows": [torch.tensor(column) for column in self[: len(self)].columns], "added": self.added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        self[: len(self)] = Transitions(*(column.numpy() for column in state["rows"]))
