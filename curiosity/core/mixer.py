"""Puts a raw bonus on the task reward's scale, and adds the two."""

import math

import numpy as np

from ..common.arrays import Array
from ..common.compiled import jit
from ..common.moments import update_moments
from ..common.state import Stateful
from .settings import Settings

HORIZON = 2048
CLIP = 10.0


@jit(error_model="numpy")
def _normalize(bonus: Array, statistics: Array, weight: float, learn: bool) -> Array:
    n = len(bonus)
    if learn:
        update_moments(bonus.reshape(n, 1), statistics[0], HORIZON, statistics[1:2], statistics[2:])
        statistics[0] += n
    count, mean, variance = statistics
    # The floor keeps rounding error in a constant bonus from being blown up.
    spread, scores = math.sqrt(max(variance, 1e-8 * mean**2, 1e-30)), np.zeros(n)
    for i in range(n if count else 0):
        scores[i] = weight * min(max((bonus[i] - mean) / spread, -CLIP), CLIP)
    return scores


class BonusNormalizer(Stateful):
    """Centres and scales the bonus by its recent statistics.

    A bonus that is always positive would pay the agent for never finishing an episode.

    Attributes:
        statistics: The count, mean and variance.
    """

    state_keys = ("statistics",)

    def __init__(self) -> None:
        self.statistics = np.zeros(3)

    @property
    def count(self) -> int:
        return int(self.statistics[0])

    def __call__(self, bonus: Array, weight: float = 1.0, learn: bool = False) -> Array:
        """`weight` times the z-scores, or 0 before any data. With `learn`, takes `bonus` in first."""
        return _normalize(bonus, self.statistics, weight, learn)


class TaskScale(Stateful):
    """Chooses the default weight from the task rewards seen so far.

    The bonus is as large as the task's rewards while episodes keep ending with the worst return seen, as the
    task then teaches nothing. Once returns differ, it steps back to a small share of that.
    """

    state_keys = ("count", "total", "peak", "worst", "worst_return_rate")

    EXPLORATION_WEIGHT = 0.3
    """The weight in pure exploration."""
    SPARSE_WEIGHT = 0.01
    """The weight that a rare reward of 1 gives, and so before any. More would outshine the first one."""
    FLOOR = 0.002
    EPISODES = 50

    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0
        self.peak = 0.0
        self.worst = math.inf
        self.worst_return_rate = 1.0

    def update(self, rewards: Array) -> None:
        self.count += len(rewards)
        for reward in filter(None, rewards.tolist()):
            self.total += abs(reward)
            self.peak = max(self.peak, abs(reward))

    def end_episodes(self, returns: Array) -> None:
        for outcome in returns.tolist():
            self.worst = min(self.worst, outcome)
            self.worst_return_rate += (
                math.isclose(outcome, self.worst) - self.worst_return_rate
            ) / self.EPISODES

    @property
    def weight(self) -> float:
        if not self.peak:
            return self.SPARSE_WEIGHT
        dense = self.total / self.count * max(self.worst_return_rate**4, self.FLOOR)
        return max(dense, self.SPARSE_WEIGHT * self.peak * max(self.worst_return_rate, self.FLOOR))


class RewardMixer(Stateful):
    """Turns a raw bonus into the intrinsic reward: normalised, weighted and decayed, as `settings` say."""

    state_keys = ("normalizer", "task_scale")

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.normalizer, self.task_scale = BonusNormalizer(), TaskScale()

    def weight(self, steps: int) -> float:
        """The weight after this many env steps."""
        weight, decay_steps = self.settings.weight, self.settings.decay_steps
        if weight is None:
            weight = self.task_scale.weight if self.settings.task_weight else TaskScale.EXPLORATION_WEIGHT
        elif callable(weight):
            weight = float(weight(steps))
            if not math.isfinite(weight):
                raise ValueError(f"the weight schedule gave {weight} at step {steps}")
        return weight if decay_steps is None else weight * max(0.0, 1 - steps / decay_steps)

    def observe_rewards(self, task: Array) -> None:
        task_weight = self.settings.task_weight
        self.task_scale.update(task if task_weight == 1 else task_weight * task)

    def observe_returns(self, task: Array) -> None:
        self.task_scale.end_episodes(self.settings.task_weight * task)

    def intrinsic_reward(self, bonus: Array, steps: int, learn: bool = False) -> Array:
        """What is added to the task's reward. With `learn`, `bonus` enters the statistics first."""
        if steps < self.settings.warmup:
            return np.zeros(len(bonus))
        weight = self.weight(steps)
        return self.normalizer(bonus, weight, learn) if self.settings.normalize else weight * bonus
