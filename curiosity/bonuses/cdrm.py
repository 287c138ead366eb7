"""The default bonus: CDRM's epistemic uncertainty about the state reached, with its noise masked."""

from collections.abc import Mapping

import numba
import numpy as np

from ..bonus import Bonus, Problem
from ..cdrm.density import Density, kernel_sum, squared_distances
from ..transitions import Array, Transitions
from ..world_model import WorldModel


@numba.njit(cache=True)
def _visit(
    obs: Array, points: Array, envs: Array, rows: Array, trails: Array, lengths: Array, bandwidth: float
) -> Array:
    capacity = rows.shape[1]
    factors, distances, ones = (
        np.empty(len(envs)),
        np.empty(capacity, np.float32),
        np.ones(capacity, np.float32),
    )
    for row, env in enumerate(envs):
        size, slot = min(lengths[env], capacity), lengths[env] % capacity
        squared_distances(points[row], trails[env], distances[:size])
        factors[row] = 1 / (1 + kernel_sum(distances[:size], ones, bandwidth))
        rows[env, slot], trails[env, :, slot] = obs[row], points[row]
        lengths[env] += 1
    return factors


class Visits:
    """1 / (1 + visits to the state reached), over the last steps of this episode, in the density's metric."""

    CAPACITY = 512
    BANDWIDTH = 0.4

    def __init__(self, n_envs: int, density: Density) -> None:
        self.density = density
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
        x = np.concatenate((batch.next_obs, batch.action), axis=1)
        return _visit(x, self.metric(x), batch.env, self.rows, self.trails, self.lengths, self.BANDWIDTH)

    def clear(self, envs: Array) -> None:
        self.lengths[envs] = 0


class CDRMBonus(Bonus):
    """sqrt(EU) / (1 + visits in this episode), both over the features that the model's AU has not masked."""

    def __init__(self, mask: bool = True) -> None:
        self.masking = mask

    def setup(self, problem: Problem) -> None:
        self.world = WorldModel(problem, self.masking)

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        epistemic, aleatoric = self.world.uncertainty(batch.next_obs, batch.action)
        overall = np.sqrt(np.vecdot(aleatoric, aleatoric) / aleatoric.shape[1])
        # The root keeps a few brand-new states from outweighing all else, and a nearby goal too.
        return np.sqrt(epistemic), {"epistemic": epistemic, "aleatoric": overall}

    def score(self, batch: Transitions) -> Array:
        return self.assess(batch)[0]

    def update(self, batch: Transitions) -> Mapping[str, float]:
        return self.world.update(batch)

    def episodic(self, n_envs: int) -> Visits:
        return Visits(n_envs, self.world.cdrm.density)
