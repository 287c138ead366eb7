"""Further draws where the worst member lies, and an interval that holds for any distribution."""

from collections.abc import Callable

import numpy as np

from ..sets.base import CredalSet
from .intervals import Mean, betting_limit, evidence, weighted_mean
from .pool import Pool, draw_pool

DEFENSIVE_SHARE = 0.1  # of the further draws come from the pool's proposal, which bounds any member's weights
SEARCH_STEPS = 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16


class AdaptiveSample:
    """A pool, and ``n`` further draws, most of them from the member ``target`` if it can be sampled.

    Attributes:
        further: Whether each draw is one of those.
        log_ratio: At each draw, the log of their density over the pool's.
    """

    def __init__(
        self,
        pool: Pool,
        f: Callable[[np.ndarray], np.ndarray],
        credal_set: CredalSet,
        target: np.ndarray,
        n: int,
        rng: np.random.Generator,
    ) -> None:
        if credal_set.n_uniforms:
            aimed = rng.binomial(n, 1 - DEFENSIVE_SHARE)
            points = np.vstack([credal_set.sample(target, aimed, rng), credal_set.propose(n - aimed, rng)[0]])
            statistic, log_base = credal_set.terms(points)
            base, values = log_base - credal_set.log_proposal(points), f(points)
        else:
            _, statistic, base, _, values, _ = draw_pool(f, credal_set, n, rng, burn_in=0)
        self.statistic, self.base = np.vstack([pool.statistic, statistic]), np.r_[pool.base, base]
        self.values, self.target = np.r_[pool.values, values], target
        self.further = np.arange(len(self.values)) >= len(pool.values)
        self.log_ratio = np.zeros(len(self.values))
        if credal_set.n_uniforms:
            log_weights = self._log_weights(target) - credal_set.log_partition(target)
            self.log_ratio = np.logaddexp(np.log(DEFENSIVE_SHARE), np.log1p(-DEFENSIVE_SHARE) + log_weights)

    def estimate(self) -> Mean:
        """Estimate the target's mean from all draws, weighed against the mixture of both densities."""
        share = self.further.mean()
        return self._mean(np.logaddexp(np.log1p(-share), np.log(share) + self.log_ratio), slice(None))

    def holdout(self) -> Mean:
        """Estimate it from the further draws alone."""
        return self._mean(self.log_ratio, self.further)

    def limits(self, members: np.ndarray, worst: float, best: float) -> tuple[float, float]:
        """Return a 95% interval for the least mean, whatever the values' distribution in ``[worst, best]``.

        The high end bounds the target's mean, from the draws made after it was chosen. The low end is the
        least of all members' bounds. Only the truly worst one's has to hold, so their number costs nothing.
        """
        low, high = worst, best
        if worst > -np.inf:
            low += self._least_bound(members, self.values - worst)
        if best < np.inf:
            weights = self._bet_weights(self.target)
            high -= betting_limit(best - self.values[self.further], weights[self.further])
        return low, high

    def _least_bound(self, members: np.ndarray, gains: np.ndarray) -> float:
        """Search from the target by ever shorter moves towards each of ``members``."""
        lowest, limit = self.target, betting_limit(gains, self._bet_weights(self.target))
        for step in SEARCH_STEPS:
            for member in members:
                weights = self._bet_weights(eta := lowest + step * (member - lowest))
                if limit and evidence(gains, weights, limit) < -1e-6:
                    lowest, limit = eta, betting_limit(gains, weights)
        return limit

    def _bet_weights(self, eta: np.ndarray) -> np.ndarray:
        """Return each draw's importance weight, over the greatest that its density gives any point drawn."""
        pooled = self._log_weights(eta)
        further = pooled - self.log_ratio
        return np.exp(np.where(self.further, further - further.max(), pooled - pooled.max()))

    def _log_weights(self, eta: np.ndarray) -> np.ndarray:
        return self.statistic @ eta + self.base

    def _mean(self, log_ratio: np.ndarray, used: np.ndarray | slice) -> Mean:
        log_weights = (self._log_weights(self.target) - log_ratio)[used]
        weights = np.exp(log_weights - log_weights.max())
        return weighted_mean(self.values[used], weights / weights.sum())
