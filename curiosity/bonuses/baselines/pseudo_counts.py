"""Episodic pseudo-counts: the episodic half of Badia et al. (2020), Never give up."""

from dataclasses import dataclass

import numba
import numpy as np

from ...common.arrays import Array
from ..episodic.memory import Episode
from ..episodic.neighbours import nearest
from .dynamics import InverseBonus

CLUSTER = 0.008
FLOOR = 0.001


@numba.njit(cache=True)
def _rarity(
    points: Array, envs: Array, lengths: Array, trails: Array, totals: Array, k: int, epsilon: float
) -> Array:
    capacity = trails.shape[2]
    distances = np.full((len(envs), k), np.inf)
    for row, env in enumerate(envs):
        least = nearest(points[row], trails[env], min(lengths[env], capacity), k)
        distances[row, : len(least)] = least
        totals[0] += least.sum()
        totals[1] += len(least)
        trails[env, :, lengths[env] % capacity] = points[row]
    typical = totals[0] / totals[1] if totals[0] else 1.0
    kernels = epsilon / (np.maximum(distances / typical - CLUSTER, 0) + epsilon)
    return 1 / (np.sqrt(kernels.sum(axis=1)) + FLOOR)


class Trail(Episode):
    """The embeddings of the last `CAPACITY` observations of each episode."""

    CAPACITY = 1024

    def __init__(self, n_envs: int, bonus: "PseudoCounts") -> None:
        super().__init__(n_envs)
        self.embed, self.k, self.epsilon = bonus.embed, bonus.k, bonus.epsilon
        self.trails = np.zeros((n_envs, bonus.latent, self.CAPACITY), np.float32)
        self.totals = np.zeros(2)  # the sum and the number of all squared distances to neighbours

    def add(self, obs: Array, envs: Array) -> Array:
        return _rarity(self.embed(obs), envs, self.lengths, self.trails, self.totals, self.k, self.epsilon)


@dataclass(eq=False, kw_only=True)
class PseudoCounts(InverseBonus):
    """1 / (sqrt(n) + 0.001), where n sums a kernel over the nearest embeddings of this episode.

    The kernel is epsilon / (max(d^2 / mean d^2 - 0.008, 0) + epsilon).

    Args:
        k: The number of neighbours.
        epsilon: The kernel's width.
    """

    k: int = 10
    epsilon: float = 1e-4

    def episodic(self, n_envs: int) -> Trail:
        return Trail(n_envs, self)
