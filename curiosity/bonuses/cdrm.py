"""The default bonus: CDRM's epistemic uncertainty about a transition, with its noise masked."""

from collections.abc import Callable, Mapping

import numba
import numpy as np

from ..cdrm.cells import kernel_sum, squared_distances
from ..cdrm.density import Density, embed
from ..common.arrays import Array
from ..encoding.problem import Problem
from ..transitions import Transitions, side_by_side
from ..world_model import WorldModel
from .bonus import Bonus

SURPRISE = 10.0
"""A transition that the network got wholly wrong is worth this many more like it."""


@numba.njit(cache=True)
def _visit(
    next_obs: Array,
    action: Array,
    envs: Array,
    metric: tuple[Array, Array, Array],
    rows: Array,
    trails: Array,
    lengths: Array,
    bandwidth: float,
) -> Array:
    x, capacity = side_by_side(next_obs, action), rows.shape[1]
    points = embed(x, *metric)
    factors, distances, ones = (
        np.empty(len(envs)),
        np.empty(capacity, np.float32),
        np.ones(capacity, np.float32),
    )
    for row, env in enumerate(envs):
        size, slot = min(lengths[env], capacity), lengths[env] % capacity
        squared_distances(points[row], trails[env], distances[:size])
        factors[row] = 1 / (1 + kernel_sum(distances[:size], ones, bandwidth))
        for i in range(x.shape[1]):
            rows[env, slot, i] = x[row, i]
        for j in range(points.shape[1]):
            trails[env, j, slot] = points[row, j]
        lengths[env] += 1
    return factors


@numba.njit(cache=True, fastmath=True)
def _score(epistemic: Array, surprise: Array) -> Array:
    # The root keeps a few brand-new states from outweighing all else, and a nearby goal too.
    return np.sqrt(epistemic) * (1 + SURPRISE * surprise)


class Visits:
    """1 / (1 + visits to the state reached), over the last steps of this episode, in the density's metric."""

    CAPACITY = 512
    BANDWIDTH = 0.8

    def __init__(self, n_envs: int, density: Density, reached: Callable[[Transitions], Array]) -> None:
        self.density, self.reached = density, reached
        self.rows = np.zeros((n_envs, self.CAPACITY, density.rows.shape[1]), np.float32)
        self.lengths = np.zeros(n_envs, np.int64)
        self._embed()

    def _embed(self) -> None:
        self.metric = self.density.metric
        self.trails = np.zeros((len(self.rows), self.metric.matrix.shape[1], self.CAPACITY), np.float32)
        for trail, rows, length in zip(self.trails, self.rows, self.lengths, strict=True):
            trail[:, :length] = self.metric(rows[:length]).T

    def visit(self, batch: Transitions) -> Array:
        if self.metric is not self.density.metric:
            self._embed()
        stores = self.rows, self.trails, self.lengths
        return _visit(
            self.reached(batch), batch.action, batch.env, self.metric.arrays, *stores, self.BANDWIDTH
        )

    def clear(self, envs: Array) -> None:
        self.lengths[envs] = 0


class CDRMBonus(Bonus):
    """sqrt(EU) x (1 + 10 surprise) / (1 + visits in this episode), over the unmasked features."""

    def __init__(self, mask: bool = True) -> None:
        self.masking = mask

    def setup(self, problem: Problem) -> None:
        self.world = WorldModel(problem, self.masking)

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        epistemic, aleatoric, surprise = self.world.assess(batch)
        return _score(epistemic, surprise), {
            "epistemic": epistemic,
            "aleatoric": aleatoric,
            "surprise": surprise,
        }

    def score(self, batch: Transitions) -> Array:
        return self.assess(batch)[0]

    def update(self, batch: Transitions) -> Mapping[str, float]:
        return self.world.update(batch)

    def episodic(self, n_envs: int) -> Visits:
        return Visits(n_envs, self.world.cdrm.density, self.world.reached)
