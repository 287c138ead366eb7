"""Puts a raw bonus on the task reward's scale."""

import math

from .transitions import Array


class BonusNormalizer:
    """Centres and scales the bonus by its recent statistics.

    A bonus that is always positive would pay the agent for never finishing an episode.
    """

    HORIZON = 2048
    CLIP = 10.0

    def __init__(self) -> None:
        self.count = 0
        self.mean = 0.0
        self.variance = 0.0

    def update(self, bonus: Array) -> None:
        n = len(bonus)
        self.count += n
        rate = max(n / self.count, -math.expm1(-n / self.HORIZON))
        deviation = bonus - self.mean
        shift = rate * float(deviation.sum()) / n
        self.mean += shift
        self.variance += rate * (float(deviation @ deviation) / n - self.variance) - shift * shift

    def __call__(self, bonus: Array) -> Array:
        # The floor keeps rounding error in a constant bonus from being blown up.
        spread = math.sqrt(max(self.variance, 1e-8 * self.mean**2, 1e-30))
        return ((bonus - self.mean) / spread).clip(-self.CLIP, self.CLIP)


class TaskScale:
    """Chooses the default weight from the task rewards seen so far."""

    def __init__(self, n_envs: int) -> None:
        self.count = 0
        self.total = 0.0
        self.peak = 0.0

    def update(self, rewards: Array, envs: Array) -> None:
        sizes = abs(rewards)
        self.count += len(sizes)
        self.total += float(sizes.sum())
        self.peak = max(self.peak, float(sizes.max()))

    def end_episodes(self, envs: Array) -> None:
        pass

    @property
    def weight(self) -> float:
        return max(self.total / self.count, 0.02 * self.peak) if self.peak else 0.05
