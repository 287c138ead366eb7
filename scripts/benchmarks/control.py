"""The default bonus with a part taken out: what it must beat for that part to earn its cost."""

from typing import Any

import numpy as np

from ...curiosity import Bonus, Problem, Transitions
from ...curiosity.bonuses.cdrm import CDRMBonus, Visits
from ...curiosity.cdrm.density import Density
from ...curiosity.cdrm.model import KERNEL_FLOOR
from ...curiosity.common.arrays import Array
from ...curiosity.common.reservoir import Reservoir
from ...curiosity.world_model.mask import NoiseMask
from ...curiosity.world_model.metric import choose_metric
from ...curiosity.world_model.model import ONLINE, WorldModel


class NoEpisodic(CDRMBonus):
    def episodic(self, n_envs: int) -> Any:
        return None


class NoLifelong(CDRMBonus):
    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        return np.ones(len(batch)), {}


class NoConfidence(CDRMBonus):
    """The network sets the mask, but EU comes from the density alone."""

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        return _rarity(self.world.cdrm.density, batch), {}


def _rarity(density: Density, batch: Transitions) -> Array:
    return (1 + density.count(np.hstack([batch.next_obs, batch.action]), KERNEL_FLOOR)) ** -0.25


class NetworkFree(Bonus):
    """The same counts, over the features whose values before and after a change are correlated."""

    def setup(self, problem: Problem) -> None:
        self.problem, inputs = problem, problem.obs_size + problem.action_size
        self.density = Density(inputs, ONLINE["centres"])
        self.reservoir = Reservoir(inputs + problem.obs_size)
        self.mask = NoiseMask(problem.observations.names, problem.protected)
        self.mask.habits.deviation[:] = 1e30
        self.reviewed_at = self.focused_at = 0

    def score(self, batch: Transitions) -> Array:
        return _rarity(self.density, batch)

    def update(self, batch: Transitions) -> dict[str, float]:
        x = np.hstack([batch.obs, batch.action], dtype=float)
        self.reservoir.add(np.hstack([x, batch.next_obs - batch.obs]), self.problem.rng)
        if self.reservoir.seen >= min(self.reviewed_at + 4 * WorldModel.REVIEW_EVERY, 1.5 * self.reviewed_at):
            self._review()
        self.density.add(x)
        return {}

    def _review(self) -> None:
        self.reviewed_at, size = self.reservoir.seen, self.problem.obs_size
        obs, action, change = np.split(self.reservoir.kept, [size, -size], axis=1)
        noisy = np.array([_is_uncorrelated(*columns) for columns in zip(obs.T, change.T, strict=True)])
        noisy &= change[:, ~noisy].any()
        if (remasked := (noisy != self.mask.masked).any()) or self.reviewed_at >= 1.5 * self.focused_at:
            self.mask.masked, self.mask.hidden, self.focused_at = noisy, noisy, self.reviewed_at
            self.density.focus(choose_metric(obs, action, change, self.mask))
        if remasked:
            self.density.refine()

    def episodic(self, n_envs: int) -> Visits:
        return Visits(n_envs, self.density, lambda batch: batch.next_obs)


def _is_uncorrelated(value: Array, change: Array) -> bool:
    before, after = value[change != 0], (value + change)[change != 0]
    if len(before) < NoiseMask.EVIDENCE or not before.std() * after.std():
        return False
    return bool(np.corrcoef(before, after)[0, 1] ** 2 < 0.1)
