"""Means with their errors, and the one formula behind every interval."""

from typing import NamedTuple

import numpy as np
from scipy import special

TAIL = 0.025  # each end of a 95% interval
BATCHES = 20  # enough for a t interval, and few enough to be nearly independent


class Mean(NamedTuple):
    """An estimated mean, its standard error, and how many independent draws it is worth."""

    value: float
    error: float
    size: float


def weighted_mean(values: np.ndarray, weights: np.ndarray | None = None) -> Mean:
    """Return the mean of independent values under weights that sum to 1; by default, equal ones."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    value = values[0] + weights @ (values - values[0])  # exact for a constant
    error = np.linalg.norm(weights * (values - value))
    return Mean(float(value), float(error), float(1 / (weights @ weights)))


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
    return mean._replace(size=min(len(values), values.var() / mean.error**2) if mean.error else len(values))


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
