"""E3B: Henaff et al. (2022), Exploration via elliptical episodic bonuses."""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np

from ...common.arrays import Array
from ..base import scatter_kinks
from ..episodic.memory import Episode
from .dynamics import InverseBonus


@numba.njit(cache=True, fastmath=True)
def _widen(points: Array, envs: Array, lengths: Array, inverses: Array, ridge: float) -> Array:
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


class Ellipse(Episode):
    """The inverse covariance of each episode's embeddings."""

    def __init__(self, n_envs: int, embed: Callable[[Array], Array], size: int, ridge: float) -> None:
        super().__init__(n_envs)
        self.embed, self.ridge = embed, ridge
        self.inverses = np.zeros((n_envs, size, size))

    def add(self, obs: Array, envs: Array) -> Array:
        return _widen(self.embed(obs), envs, self.lengths, self.inverses, self.ridge)


@dataclass(eq=False, kw_only=True)
class E3B(InverseBonus):
    """phi(s')^T C^-1 phi(s'), where C = ridge I + the sum of phi phi^T over the episode so far.

    Args:
        ridge: Keeps C invertible.
    """

    hidden: int = 256
    latent: int = 64
    learning_rate: float = 1e-4  # C sums embeddings from all of an episode, so phi must move slowly
    ridge: float = 0.1

    def build(self) -> None:
        super().build()
        scatter_kinks(self.encoder)

    def episodic(self, n_envs: int) -> Ellipse:
        return Ellipse(n_envs, self.embed, self.latent, self.ridge)
