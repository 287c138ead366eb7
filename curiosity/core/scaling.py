"""Puts a raw bonus on the task reward's scale."""

import math

import numba
import numpy as np

from ..common.arrays import Array

HORIZON = 2048
CLIP = 10.0


@numba.njit(cache=True, error_model="numpy")
def _normalize(bonus: Array, statistics: Array, weight: float, learn: bool) -> Array:
    n, count, mean, variance = len(bonus), statistics[0], statistics[1], statistics[2]
    if learn:
        total = squares = 0.0
        for value in bonus:
            total, squares = total + (value - mean), squares + (value - mean) ** 2
        rate = max(n / (count + n), -math.expm1(-n / HORIZON))
        shift = rate * total / n
        count, mean, variance = count + n, mean + shift, variance + rate * (squares / n - variance) - shift**2
        statistics[0], statistics[1], statistics[2] = count, mean, variance
    # The floor keeps rounding error in a constant bonus from being blown up.
    spread, scores = math.sqrt(max(variance, 1e-8 * mean**2, 1e-30)), np.zeros(n)
    for i in range(n if count else 0):
        scores[i] = weight * min(max((bonus[i] - mean) / spread, -CLIP), CLIP)
    return scores


class BonusNormalizer:
    """Centres and scales the bonus by its recent statistics.

    A bonus that is always positive would pay the agent for never finishing an episode.

    Attributes:
        statistics: The count, mean and variance.
    """

    def __init__(self) -> None:
        self.statistics = np.zeros(3)

    @property
    def count(self) -> int:
        return int(self.statistics[0])

    def __call__(self, bonus: Array, weight: float = 1.0, learn: bool = False) -> Array:
        """`weight` times the z-scores, or 0 before any data. With `learn`, takes `bonus` in first."""
        return _normalize(bonus, self.statistics, weight, learn)


class TaskScale:
    """Chooses the default weight from the task rewards seen so far.

    The bonus is as large as the task's rewards while episodes keep ending with the worst return seen, as the
    task then teaches nothing. Once returns differ, it steps back to a small share of that.
    """

    ALONE = 0.3
    """The weight in pure exploration."""
    SPARSE = 0.01
    """The weight that a rare reward of 1 gives, and so before any. More would outshine the first one."""
    FLOOR = 0.002
    EPISODES = 50

    def __init__(self) -> None:
        self.count = 0
        self.total = 0.0
        self.peak = 0.0
        self.worst = math.inf
        self.stuck = 1.0

    def update(self, rewards: Array) -> None:
        self.count += len(rewards)
        for reward in filter(None, rewards.tolist()):
            self.total += abs(reward)
            self.peak = max(self.peak, abs(reward))

    def end_episodes(self, returns: Array) -> None:
        for outcome in returns.tolist():
            self.worst = min(self.worst, outcome)
            self.stuck += (math.isclose(outcome, self.worst) - self.stuck) / self.EPISODES

    @property
    def weight(self) -> float:
        if not self.peak:
            return self.SPARSE
        dense = self.total / self.count * max(self.stuck**4, self.FLOOR)
        return max(dense, self.SPARSE * self.peak * max(self.stuck, self.FLOOR))
