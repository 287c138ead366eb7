"""Distributions of returns that mislead a sample mean, with their exact lower expectations."""

from typing import Any

import numpy as np

from .... import credal
from ..common import Row
from .cases import NORMALS, Case

UNIT = credal.Beta.within(0, 1)  # the mean runs from 0.2 to 0.8
CAP = 10_000


def _uniform(seeds: np.ndarray) -> np.ndarray:
    return np.random.default_rng(seeds[0]).random(len(seeds))


def _corner(x: Any, _: np.ndarray) -> np.ndarray:
    """Fail only where all three parameters are extreme, and so the importance weights are largest."""
    return np.min([*x.values()], axis=0) < 0.92


def _pareto(x: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Pay a cost whose tail index is 1.1, up to `CAP`."""
    return x - np.minimum((1 - _uniform(seeds)) ** (-1 / 1.1), CAP)


# Each case, and the range of its returns.
TAILS: dict[str, tuple[Case, tuple[float, float]]] = {
    "rare catastrophe": (
        Case(lambda x, seeds: np.where(_uniform(seeds) < 0.001, -1000, x), UNIT, 0.999 * 0.2 - 1),
        (-1000, 1),
    ),
    "catastrophe in a corner": (
        Case(_corner, credal.Product(a=UNIT, b=UNIT, c=UNIT), 1 - (1 - 0.92**4) ** 3),
        (0, 1),
    ),
    "rare jackpot": (
        Case(lambda x, seeds: np.where(_uniform(seeds) < 0.001, 1000, x), UNIT, 0.999 * 0.2 + 1),
        (0, 1000),
    ),
    "Pareto cost": (Case(_pareto, UNIT, 0.2 - 11 + 10 * CAP**-0.1), (-CAP, 0)),
    "lognormal cost": (
        Case(lambda x, _: -np.exp(3 * x), NORMALS, -np.exp(1.5 + 4.5 * 1.25**2)),
        (-np.inf, 0),
    ),
    "skew": (Case(lambda x, seeds: -x * _uniform(seeds) ** 49, UNIT, -0.8 / 50), (-1, 0)),
    "near-constant": (
        Case(lambda x, seeds: np.where(_uniform(seeds) < 0.001, 0, 500 - 1e-3 * x), UNIT, 0.999 * 499.9992),
        (0, 500),
    ),
    "coin": (Case(lambda x, seeds: _uniform(seeds) < x, UNIT, 0.2), (0, 1)),
}


def coverage(case: Case, seeds: int, **options: Any) -> Row:
    """The shares of runs whose interval held, that had converged, and that had converged but missed."""
    results = [
        credal.lower_expectation(case.f, case.credal_set, seeded=True, seed=seed, **options)
        for seed in range(seeds)
    ]
    low, high = np.transpose([result.interval for result in results])
    held, converged = (low <= case.exact) & (case.exact <= high), np.array([r.converged for r in results])
    return {
        "held": held.mean(),
        "converged": converged.mean(),
        "converged and missed": np.mean(converged & ~held),
        "width": np.median(high - low),
    }
