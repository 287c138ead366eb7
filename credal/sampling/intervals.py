"""Means with their errors, and the ends of their intervals."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

TAIL = 0.025  # each end of a 95% interval
BATCHES = 20  # enough for a t interval, and few enough to be nearly independent
BETS = 8  # sizes of bet that share the stake: one is near the best, whatever the values' spread


class Mean(NamedTuple):
    """An estimated mean, its standard error, and how many independent draws it and its variance are worth."""

    value: float
    error: float
    size: float
    variance_size: float = np.inf


def weighted_mean(values: np.ndarray, weights: np.ndarray | None = None) -> Mean:
    """Return the mean of independent values under weights that sum to 1; by default, equal ones."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    value = values[0] + weights @ (values - values[0])  # exact for a constant
    error = np.linalg.norm(terms := weights * (values - value))
    return Mean(float(value), float(error), float(1 / (weights @ weights)), _variance_size(terms))


def _variance_size(terms: np.ndarray) -> float:
    """Return the effective number of terms in their sum of squares: about 1 if one dwarfs the rest."""
    if not terms.any():
        return 0.0
    squares = np.square(terms / np.abs(terms).max())
    return float(squares.sum() ** 2 / (squares @ squares))


def batch_mean(sums: np.ndarray, counts: np.ndarray) -> Mean:
    """Return a chain's mean from its batches. The error includes Student's factor for so few of them."""
    value, batches = sums.sum() / counts.sum(), np.count_nonzero(counts)
    if batches < 2:
        return Mean(float(value), np.inf, 1.0)
    error = np.linalg.norm(sums - value * counts) / counts.sum() * np.sqrt(batches / (batches - 1))
    error = error * special.stdtrit(batches - 1, TAIL) / special.ndtri(TAIL)
    return Mean(float(value), float(error), counts.sum())


def chain_mean(values: np.ndarray) -> Mean:
    """Return the mean of correlated values; its size is what the batches' spread says they are worth."""
    batch = np.arange(len(values)) * BATCHES // len(values)
    mean = batch_mean(np.bincount(batch, values), np.bincount(batch))
    size = min(len(values), values.var() / mean.error**2) if mean.error else len(values)
    return mean._replace(size=size, variance_size=weighted_mean(values).variance_size)


def margin(mean: Mean, extreme: float) -> float:
    """Return how far a 95% interval reaches from a mean towards ``extreme``, the farthest value seen there.

    This is the normal interval, with the variance that there would be if such values made up the shift, as
    in Wilson's. It needs no range, and cannot allow for values beyond those seen.
    """
    z = -special.ndtri(TAIL)
    skew = z**2 * abs(extreme - mean.value) / mean.size / 2
    return float(skew + np.hypot(skew, z * mean.error))


def evidence(gains: np.ndarray, weights: np.ndarray, mean: float) -> float:
    """Return a positive number if the true mean of non-negative ``gains`` is above ``mean``, at level `TAIL`.

    A bettor stakes a fixed share of its wealth, times the draw's importance weight (at most 1), on each gain
    beating ``mean``. If the true mean is no higher, then whatever the distribution, the expected wealth does
    not grow, and by Markov's inequality it reaches ``1 / TAIL`` with a chance of at most `TAIL`.
    """
    bets = 0.95 * len(gains) ** -(np.arange(BETS) / BETS)
    log_wealth = np.log1p(np.outer(bets, weights * (gains / mean - 1))).sum(axis=1)
    return np.logaddexp.reduce(log_wealth) + np.log(TAIL / BETS)


def betting_limit(gains: np.ndarray, weights: np.ndarray) -> float:
    """Return the greatest mean that `evidence` rules out: the low end of a distribution-free 95% interval."""
    most = gains.max()
    if not most or evidence(gains, weights, least := 1e-13 * most) <= 0:
        return 0.0
    return optimize.brentq(lambda mean: evidence(gains, weights, mean), least, most, xtol=least, rtol=1e-13)


def lower_limit(mean: Mean, worst: float, best: float, unseen: float = 1) -> float:
    """Return the low end of a 95% interval for the mean of values between ``worst`` and ``best``.

    This is a quantile of the Bayesian bootstrap with ``unseen`` more draws at ``worst``, through the Beta
    distribution of the same mean and variance. For values of 0 and 1 it is Clopper and Pearson's bound; for
    many smooth values, the normal one. Unlike that, it does not collapse when failures are rare.
    """
    length = best - worst
    if length == 0 or mean.value <= worst:
        return worst
    share, seen = min((mean.value - worst) / length, 1), mean.size / (mean.size + unseen)
    centre = seen * share
    variance = seen * (mean.size * (mean.error / length) ** 2 + (1 - seen) * share**2)
    size = centre * (1 - centre) * (mean.size + unseen + 1) / variance - 1
    if not size > 0:
        return worst
    return float(worst + length * special.betaincinv(size * centre, size * (1 - centre), TAIL))


def upper_limit(mean: Mean, worst: float, best: float, unseen: float = 1) -> float:
    """Return the high end of the interval of `lower_limit`."""
    return -lower_limit(mean._replace(value=-mean.value), -best, -worst, unseen)
