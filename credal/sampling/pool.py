"""One pool of independent proposals that every branch shares, so that all of them cost ``n`` evaluations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..compiled import jit
from ..sets.base import CredalSet
from ..sets.polytope import ACCEPT, decide, margin_range
from .intervals import Mean, weighted_mean


class Pool(NamedTuple):
    """The random numbers of an independence sampler. A chain starts at 0, and its states are indices.

    Attributes:
        points: The proposals, ``(n, width)``.
        statistic: ``T`` of each, ``(n, d)``.
        base: ``log h - log q`` of each.
        log_v: The logarithm of each step's uniform number.
        values: The function's value at each.
        counted: Whether each step counts towards the mean, after burn-in and thinning.
    """

    points: np.ndarray
    statistic: np.ndarray
    base: np.ndarray
    log_v: np.ndarray
    values: np.ndarray
    counted: np.ndarray

    def chain(self, eta: np.ndarray) -> np.ndarray:
        """Return the states of the ordinary chain that targets the member ``eta``."""
        return _chain(self, np.ascontiguousarray(eta)[None])

    def chain_values(self, eta: np.ndarray) -> np.ndarray:
        """Return the values that this chain averages."""
        return self.values[self.chain(eta)[self.counted]]

    def weights(self, eta: np.ndarray) -> np.ndarray:
        """Return importance weights, summing to 1, that turn the pool into the member ``eta``."""
        log_weights = self.statistic @ eta + self.base
        weights = np.exp(log_weights - log_weights.max())
        return weights / weights.sum()

    def reweighted(self, eta: np.ndarray) -> Mean:
        """Return the self-normalised importance-sampling estimate under the member ``eta``."""
        return weighted_mean(self.values, self.weights(eta))


def draw_pool(
    f: Callable[[np.ndarray], np.ndarray],
    credal_set: CredalSet,
    n: int,
    rng: np.random.Generator,
    burn_in: int = 30,
    thin: int = 1,
) -> Pool:
    """Draw ``n`` proposals and evaluate ``f``, a function of points, on those inside the support."""
    points, log_proposal = credal_set.propose(n, rng)
    statistic, log_base = credal_set.terms(points)
    inside = log_base > -np.inf
    size = int(inside.sum())
    if size <= burn_in + thin:
        raise ValueError(f"only {size} of {n} proposals lie in the support: raise n or change the proposal")
    base, log_v = (log_base - log_proposal)[inside], -rng.exponential(size=size)
    return Pool(
        points[inside], statistic[inside], base, log_v, f(points[inside]), counted(size, burn_in, thin)
    )


def counted(n: int, burn_in: int, thin: int) -> np.ndarray:
    """Return which of ``n`` steps are left after burn-in and thinning."""
    mask = np.zeros(n, dtype=bool)
    mask[burn_in::thin] = True
    return mask


@jit(inline="always")
def step_plane(pool: Pool, state: int, t: int, normal: np.ndarray) -> float:
    """Write the normal of the plane that decides step ``t`` from ``state``, and return its offset."""
    for axis in range(len(normal)):
        normal[axis] = pool.statistic[t, axis] - pool.statistic[state, axis]
    return pool.base[t] - pool.base[state] - pool.log_v[t]


@jit()
def _chain(pool: Pool, member: np.ndarray) -> np.ndarray:
    states, normal = np.zeros(len(pool.values), np.int64), np.empty(member.shape[1])
    for t in range(1, len(states)):
        low, high = margin_range(member, normal, step_plane(pool, states[t - 1], t, normal))
        states[t] = t if decide(low, high) == ACCEPT else states[t - 1]
    return states
