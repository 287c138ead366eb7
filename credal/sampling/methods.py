"""The ways to find the member of a credal set with the least mean of ``sign * f``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from ..sets.base import CredalSet
from ..sets.polytope import cells_of, grid_of
from .adaptive import AdaptiveSample
from .branching import branch
from .evaluation import Evaluator
from .intervals import Mean, chain_mean, weighted_mean
from .pool import Pool, counted, draw_pool
from .samplers import Independence, Rejection, Sampler, Walk
from .search import search
from .settings import Settings

NO_MEAN = Mean(np.nan, np.inf, 0)


@dataclass
class Optimum:
    """The member with the least sample mean, the best estimate of its mean, and the diagnostics.

    Attributes:
        holdout: Its mean over the draws made after it was chosen, which that choice cannot have biased.
        limits: The distribution-free interval, if the values' range is known.
    """

    eta: np.ndarray
    sampled: Mean
    estimate: Mean = NO_MEAN
    ess: float = np.inf
    gap: float = 0.0
    splits: int = 0
    too_narrow: bool = False
    holdout: Mean = NO_MEAN
    limits: tuple[float, float] | None = None


@dataclass
class Minimiser:
    """One function, set and seed. Its pool is drawn once, and serves both signs."""

    f: Evaluator
    credal_set: CredalSet
    settings: Settings
    rng: np.random.Generator

    def minimise(self, sign: int) -> Optimum:
        """Run the chosen method, and spend the further draws on its member."""
        settings = self.settings
        pool = self._signed_pool(sign) if settings.has_pool else None
        found = self._search(sign)
        if pool:
            self._refine(found, pool, sign)
        else:
            found.holdout = self._holdout_mean(found.eta, sign)
            # A walk's leaves keep only their sums.
            size = min(found.estimate.variance_size, found.holdout.variance_size / min(settings.holdout, 1))
            found.estimate = found.estimate._replace(variance_size=size)
        return found

    def _search(self, sign: int) -> Optimum:
        if self.settings.walk:
            return self._walked(sign)
        if self.settings.method == "common":
            return self._common(sign)
        pool = self._signed_pool(sign)
        found = self._pooled(pool)
        found.sampled = found.sampled._replace(size=min(found.sampled.size, pool.reweighted(found.eta).size))
        return found

    def _refine(self, found: Optimum, pool: Pool, sign: int) -> None:
        """Check the pool's weights, spend the further draws, and estimate the member's mean from them all."""
        settings, vertices = self.settings, self.credal_set.vertices
        members = np.vstack([found.eta, _test_members(len(vertices), settings) @ vertices])
        sizes = {1 / np.square(pool.weights(eta)).sum(): eta for eta in members}
        found.ess = min(found.ess, *sizes)
        # A mixture of members has bounded weights; a user's own proposal may not.
        if not self.credal_set.n_uniforms and min(sizes) < len(pool.values) / 5:
            found.too_narrow = _tail_index(pool, sizes[min(sizes)]) > settings.max_tail_index
        f = self._signed(sign)
        sample = AdaptiveSample(pool, f, self.credal_set, found.eta, settings.n_holdout, self.rng)
        found.estimate, found.holdout = sample.estimate(), sample.holdout()
        if settings.return_range:
            worst, best = sorted(sign * end for end in settings.return_range)
            found.limits = (worst, best) if found.too_narrow else sample.limits(members, worst, best)

    def _holdout_mean(self, eta: np.ndarray, sign: int) -> Mean:
        """Estimate one member's mean from fresh draws, for the methods that have no pool."""
        n, credal_set, f = self.settings.n_holdout, self.credal_set, self._signed(sign)
        if credal_set.n_uniforms:
            return weighted_mean(f(credal_set.sample(eta, n, self.rng)))
        path = self._walk(sign, n + self.settings.burn_in, thin=1).chains(eta[None])[:, 0]
        points, visits = np.unique(path, axis=0, return_inverse=True)
        return chain_mean(f(points)[visits])

    def _signed_pool(self, sign: int) -> Pool:
        return self._pool._replace(values=sign * self._pool.values)

    def _signed(self, sign: int) -> Callable[[np.ndarray], np.ndarray]:
        return lambda points: sign * self.f(points)

    @cached_property
    def _pool(self) -> Pool:
        settings = self.settings
        return draw_pool(self.f, self.credal_set, settings.n, self.rng, settings.burn_in, settings.thin)

    def _pooled(self, pool: Pool) -> Optimum:
        method, vertices = self.settings.method, self.credal_set.vertices
        if method == "importance":
            eta = _least_reweighted(pool, vertices, self.settings)
            return Optimum(eta, pool.reweighted(eta))
        if method == "grid":
            grid = grid_of(vertices, self.settings.grid_steps[self.credal_set.dimension])
            eta = min(grid, key=lambda member: pool.chain_values(member).mean())
            return Optimum(eta, chain_mean(pool.chain_values(eta)))
        if self.settings.enumerates:
            sampler = Rejection(pool, vertices) if method == "rejection" else Independence(pool)
            return self._least_leaf(sampler)
        eta, _, gap, splits = search(pool, cells_of(vertices), self.settings)
        return Optimum(eta, chain_mean(pool.chain_values(eta)), gap=gap, splits=splits)

    def _least_leaf(self, sampler: Sampler) -> Optimum:
        leaves = branch(sampler, cells_of(self.credal_set.vertices), self.settings)
        leaf = int(np.nan_to_num(leaves.means, nan=np.inf).argmin())
        mean = leaves.mean(leaf) if leaves.counts[leaf] else NO_MEAN
        gap = 0.0 if leaves.complete else np.inf
        eta = leaves.vertices(leaf).mean(axis=0)
        return Optimum(eta, mean, mean, leaves.counts.min(), gap, leaves.splits)

    def _walk(self, sign: int, n: int, thin: int) -> Walk:
        settings = self.settings
        steps, lattice = counted(n, settings.burn_in, thin), settings.walk == "lattice"
        return Walk(self._signed(sign), self.credal_set, steps, self.rng, lattice, settings.step)

    def _walked(self, sign: int) -> Optimum:
        walk = self._walk(sign, self.settings.n, self.settings.thin)
        found = self._least_leaf(walk)
        # Mixing is judged on the points, since noise in f would hide a walk that hardly moves.
        paths = walk.chains(np.vstack([self.credal_set.vertices, found.eta]))
        coordinates = paths.reshape(len(paths), -1).T
        found.ess = min(chain_mean(path).size if np.ptp(path) else 1 for path in coordinates)
        found.sampled = found.estimate = found.sampled._replace(size=min(found.sampled.size, found.ess))
        return found

    @cached_property
    def _common_values(self) -> tuple[np.ndarray, np.ndarray]:
        grid = grid_of(self.credal_set.vertices, self.settings.common_steps[self.credal_set.dimension])
        n = max(self.settings.n // len(grid), 2)
        uniforms, seeds = self.rng.random((n, self.credal_set.n_uniforms)), self.f.seeds(n)
        points = np.concatenate([self.credal_set.transform(eta, uniforms) for eta in grid])
        return grid, self.f(points, np.tile(seeds, len(grid))).reshape(len(grid), n)

    def _common(self, sign: int) -> Optimum:
        grid, values = self._common_values
        least = (sign * values.mean(axis=1)).argmin()
        mean = weighted_mean(sign * values[least])
        return Optimum(grid[least], mean, mean, mean.size)


def _least_reweighted(pool: Pool, vertices: np.ndarray, settings: Settings) -> np.ndarray:
    """Minimise the reweighted mean by L-BFGS-B over weights of the vertices, from the best few starts."""
    values = (pool.values - pool.values.mean()) / (pool.values.std() or 1)

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        eta = shares @ vertices / shares.sum()
        weights = pool.weights(eta)
        mean = weights @ values
        return mean, (vertices - eta) @ ((weights * (values - mean)) @ pool.statistic) / shares.sum()

    members = _test_members(len(vertices), settings)
    starts = sorted(members, key=lambda shares: pool.weights(shares @ vertices) @ values)[: settings.restarts]
    fits = [optimize.minimize(objective, s, jac=True, bounds=[(1e-12, 1)] * len(s)) for s in starts]
    shares = min(fits, key=lambda fit: fit.fun).x
    return shares @ vertices / shares.sum()


def _test_members(m: int, settings: Settings) -> np.ndarray:
    """Return weights of ``m`` vertices: each vertex alone, and random members in between."""
    inner = np.random.default_rng(0).dirichlet(np.full(m, 2 / m), settings.test_members)
    return np.vstack([np.eye(m), inner])


def _tail_index(pool: Pool, eta: np.ndarray) -> float:
    """Return Hill's estimate of the tail index of a member's importance weights."""
    log_weights = np.sort(pool.statistic @ eta + pool.base)
    top = log_weights[-int(min(3 * np.sqrt(len(log_weights)), len(log_weights) / 5 + 1)) :]
    return float(top.mean() - top[0])
