"""Puts a raw bonus on the task reward's scale."""

import math

import numba
import numpy as np

from .transitions import Array


@numba.njit(cache=True)
def _deviations(values: Array, centre: float) -> tuple[float, float]:
    """Their mean and their mean square."""
    total = squares = 0.0
    for value in values:
        total, squares = total + (value - centre), squares + (value - centre) ** 2
    return total / len(values), squares / len(values)


@numba.njit(cache=True)
def _scores(values: Array, centre: float, spread: float, clip: float, weight: float) -> Array:
    scores = np.empty(len(values))
    for i, value in enumerate(values):
        scores[i] = weight * min(max((value - centre) / spread, -clip), clip)
    return scores


class BonusNormalizer:
    """Centres and scales the bonus by its recent statistics.

    A bonus that is always positive would pay the agent for never finishing an episode.
    """

    HORIZON = 2048
    CLIP = 3.0

    def __init__(self) -> None:
        self.count = 0
        self.mean = 0.0
        self.variance = 0.0

    def update(self, bonus: Array) -> None:
        n = len(bonus)
        self.count += n
        rate = max(n / self.count, -math.expm1(-n / self.HORIZON))
        deviation, square = _deviations(bonus, self.mean)
        shift = rate * deviation
        self.mean += shift
        self.variance += rate * (square - self.variance) - shift * shift

    def __call__(self, bonus: Array, weight: float = 1.0) -> Array:
        # The floor keeps rounding error in a constant bonus from being blown up.
        spread = math.sqrt(max(self.variance, 1e-8 * self.mean**2, 1e-30))
        return _scores(bonus, self.mean, spread, self.CLIP, weight)


class TaskScale:
    """Chooses the default weight from the task rewards seen so far.

    The bonus is as large as the task's rewards while episodes keep ending with the worst return seen, as the
    task then teaches nothing. Once returns differ, it steps back to a small share of that.
    """

    CAUTIOUS = 0.05
    """The weight before any reward. More would leave values that outshine the first one..."""
    PATIENCE = 25_000
    BOLD = 0.3
    """...but explores better, so the weight grows to this if none has come after PATIENCE steps."""
    SPARSE = 0.01
    """The weight that a rare reward of 1 gives."""
    FLOOR = 0.03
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
            return min(self.CAUTIOUS * max(self.count / self.PATIENCE, 1) ** 2, self.BOLD)
        dense = self.total / self.count * max(self.stuck**4, self.FLOOR)
        return max(dense, self.SPARSE * self.peak * max(self.stuck, self.FLOOR))
