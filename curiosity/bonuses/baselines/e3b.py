"""E3B: Henaff et al. (2022), Exploration via elliptical episodic bonuses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...common.arrays import Array
from ...common.compiled import jit
from ...common.validation import Count, Positive
from ..base import spread_biases
from ..episodic.memory import EpisodicMemory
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


class EpisodicCovariance(EpisodicMemory):
    """The inverse covariance of each episode's embeddings."""

    state_keys = ("inverses",)

    def __init__(self, n_envs: int, embed: Callable[[Array], Array], size: int, ridge: float) -> None:
        super().__init__(n_envs)
        self.embed, self.ridge = embed, ridge
        self.inverses = np.zeros((n_envs, size, size))

    def add(self, obs: Array, envs: Array) -> Array:
        return _elliptical_bonus(self.embed(obs), envs, self.lengths, self.inverses, self.ridge)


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
