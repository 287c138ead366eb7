"""E3B: Henaff et al. (2022), Exploration via elliptical episodic bonuses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.arrays import Array
from ...common.compiled import jit
from ...common.state import state_of
from ...common.validation import Count, Positive
from ..base import spread_biases
from ..episodic.memory import EmbeddingMemory
from .dynamics import InverseBonus


@jit(fastmath=True)
def _elliptical_bonus(points: Array, envs: Array, lengths: Array, inverses: Array, ridge: float) -> Array:
    size = points.shape[1]
    bonuses, direction = np.zeros(len(envs)), np.empty(size)
    for row, env in enumerate(envs):
        inverse, point = inverses[env], points[row]
        if lengths[env] == 0:
            inverse[:] = np.eye(size) / ridge
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += inverse[i, j] * point[j]
            direction[i] = total
            bonuses[row] += total * point[i]
        for i in range(size):  # Sherman-Morrison
            share = direction[i] / (1 + bonuses[row])
            for j in range(size):
                inverse[i, j] -= share * direction[j]
    return bonuses


class EpisodicCovariance(EmbeddingMemory):
    """The inverse covariance of each episode's embeddings.

    An episode with fewer embeddings than they have dimensions is saved as those, which take less room.
    """

    def __init__(self, n_envs: int, embed: Callable[[Array], Array], size: int, ridge: float) -> None:
        super().__init__(n_envs, size, size)
        self.embed, self.size, self.ridge = embed, size, ridge
        self.inverses = np.zeros((n_envs, size, size))

    def add(self, obs: Array, envs: Array) -> Array:
        self.store(points := self.embed(obs), envs)
        return _elliptical_bonus(points, envs, self.lengths, self.inverses, self.ridge)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"inverses": state_of(self.inverses[self.lengths > self.size])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.inverses[self.lengths > self.size] = state["inverses"].numpy()
        for step in range(self.size):
            envs = np.flatnonzero((step < self.lengths) & (self.lengths <= self.size))
            points, lengths = (
                np.ascontiguousarray(self.embeddings[envs, :, step]),
                np.full_like(self.lengths, step),
            )
            _elliptical_bonus(points, envs, lengths, self.inverses, self.ridge)


@dataclass(eq=False, kw_only=True)
class E3B(InverseBonus):
    """phi(s')^T C^-1 phi(s'), where C = ridge I + the sum of phi phi^T over the episode so far.

    Args:
        ridge: Keeps C invertible.
    """

    hidden: Count = 256
    latent: Count = 64
    learning_rate: Positive = 1e-4  # C sums embeddings from all of an episode, so phi must move slowly
    ridge: Positive = 0.1

    def build(self) -> None:
        super().build()
        spread_biases(self.encoder)

    def episodic(self, n_envs: int) -> EpisodicCovariance:
        return EpisodicCovariance(n_envs, self.embed, self.latent, self.ridge)
