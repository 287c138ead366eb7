"""The ways to find the member of a credal set with the least mean of ``sign * f``."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from ..sets.base import CredalSet
from ..sets.polytope import cells_of, grid_of
from .branching import branch
from .evaluation import Evaluator
from .intervals import Mean, chain_mean, weighted_mean
from .pool import Pool, counted, draw_pool
from .samplers import Independence, Rejection, Sampler, Walk
from .search import search
from .settings import Settings

GRID_STEPS = (1, 32, 8, 4, 3)  # by dimension
COMMON_STEPS = (1, 8, 2, 2, 1)  # coarser, as every member needs evaluations of its own
OPTIMISER_STARTS = 4
NO_MEAN = Mean(np.nan, np.inf, 0)


@dataclass
class Found:
    """The member with the least sample mean, the best estimate of its mean, and the diagnostics."""

    eta: np.ndarray
    sampled: Mean
    estimate: Mean = NO_MEAN
    ess: float = np.inf
    gap: float = 0.0
    splits: int = 0
    too_narrow: bool = False


@dataclass
class Task:
    """One function, set and seed. Its pool is drawn once, and serves both signs."""

    f: Evaluator
    credal_set: CredalSet
    settings: Settings
    rng: np.random.Generator

    def minimise(self, sign: int) -> Found:
        """Run the chosen method."""
        if self.settings.walk:
            return self._walked(sign)
        if self.settings.method == "common":
            return self._common(sign)
        pool = self._pool._replace(values=sign * self._pool.values)
        found = self._pooled(pool)
        vertices = self.credal_set.vertices
        members = [*_probes(len(vertices)) @ vertices, found.eta]
        sizes = {1 / np.square(pool.weights(eta)).sum(): eta for eta in members}
        found.estimate, found.ess = pool.reweighted(found.eta), min(found.ess, *sizes)
        found.sampled = found.sampled._replace(size=min(found.sampled.size, found.estimate.size))
        # A mixture of members has bounded weights; a user's own proposal may not.
        if not self.credal_set.n_uniforms and min(sizes) < len(pool.values) / 5:
            found.too_narrow = _heavy_tailed(pool, sizes[min(sizes)])
        return found

    def recheck(self, eta: np.ndarray, sign: int) -> Mean:
        """Estimate one member's mean from fresh draws, which the choice of that member cannot have biased."""
        n, credal_set = self.settings.n_fresh, self.credal_set
        if credal_set.n_uniforms:
            return weighted_mean(sign * self.f(credal_set.sample(eta, n, self.rng)))
        if self.settings.walk:
            path = self._walk(sign, n + self.settings.burn_in, thin=1).chains(eta[None])[:, 0]
            points, visits = np.unique(path, axis=0, return_inverse=True)
            return chain_mean(sign * self.f(points)[visits])
        return draw_pool(lambda points: sign * self.f(points), credal_set, n, self.rng, burn_in=0).reweighted(
            eta
        )

    @cached_property
    def _pool(self) -> Pool:
        settings = self.settings
        return draw_pool(self.f, self.credal_set, settings.n, self.rng, settings.burn_in, settings.thin)

    @property
    def _budget(self) -> tuple[int, float]:
        return self.settings.max_splits, self.settings.max_megabytes * 1e6

    def _pooled(self, pool: Pool) -> Found:
        method, vertices = self.settings.method, self.credal_set.vertices
        if method == "importance":
            eta = _least_reweighted(pool, vertices)
            return Found(eta, pool.reweighted(eta))
        if method == "grid":
            eta = min(
                grid_of(vertices, GRID_STEPS[vertices.shape[1]]), key=lambda e: pool.chain_values(e).mean()
            )
            return Found(eta, chain_mean(pool.chain_values(eta)))
        if self.settings.enumerates:
            return self._least_leaf(
                Rejection(pool, vertices) if method == "rejection" else Independence(pool)
            )
        least = search(pool, cells_of(vertices), *self._budget)
        return Found(least.eta, chain_mean(pool.chain_values(least.eta)), gap=least.gap, splits=least.splits)

    def _least_leaf(self, sampler: Sampler) -> Found:
        cells = cells_of(self.credal_set.vertices)
        leaves = branch(sampler, cells, self.settings.postpone, self.settings.race, *self._budget)
        leaf = int(np.nan_to_num(leaves.means, nan=np.inf).argmin())
        mean = leaves.mean(leaf) if leaves.counts[leaf] else NO_MEAN
        gap = 0.0 if leaves.complete else np.inf
        return Found(leaves.vertices(leaf).mean(axis=0), mean, mean, leaves.counts.min(), gap, leaves.splits)

    def _walk(self, sign: int, n: int, thin: int) -> Walk:
        settings = self.settings
        steps, lattice = counted(n, settings.burn_in, thin), settings.walk == "lattice"
        return Walk(
            lambda points: sign * self.f(points), self.credal_set, steps, self.rng, lattice, settings.step
        )

    def _walked(self, sign: int) -> Found:
        walk = self._walk(sign, self.settings.n, self.settings.thin)
        found = self._least_leaf(walk)
        # Mixing is judged on the points, since noise in f would hide a walk that hardly moves.
        paths = walk.chains(np.vstack([self.credal_set.vertices, found.eta]))
        found.ess = min(
            chain_mean(path).size if np.ptp(path) else 1 for path in paths.reshape(len(paths), -1).T
        )
        found.sampled = found.estimate = found.sampled._replace(size=min(found.sampled.size, found.ess))
        return found

    @cached_property
    def _common_values(self) -> tuple[np.ndarray, np.ndarray]:
        grid = grid_of(self.credal_set.vertices, COMMON_STEPS[self.credal_set.dimension])
        n = max(self.settings.n // len(grid), 2)
        uniforms, seeds = self.rng.random((n, self.credal_set.n_uniforms)), self.f.seeds(n)
        points = np.concatenate([self.credal_set.transform(eta, uniforms) for eta in grid])
        return grid, self.f(points, np.tile(seeds, len(grid))).reshape(len(grid), n)

    def _common(self, sign: int) -> Found:
        grid, values = self._common_values
        least = (sign * values.mean(axis=1)).argmin()
        mean = weighted_mean(sign * values[least])
        return Found(grid[least], mean, mean, mean.size)


def _least_reweighted(pool: Pool, vertices: np.ndarray) -> np.ndarray:
    """Minimise the reweighted mean by L-BFGS-B over weights of the vertices, from the best few starts."""
    values = (pool.values - pool.values.mean()) / (pool.values.std() or 1)

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        eta = shares @ vertices / shares.sum()
        weights = pool.weights(eta)
        mean = weights @ values
        return mean, (vertices - eta) @ ((weights * (values - mean)) @ pool.statistic) / shares.sum()

    m = len(vertices)
    starts = sorted(_probes(m), key=lambda shares: pool.weights(shares @ vertices) @ values)
    fits = [
        optimize.minimize(objective, s, jac=True, bounds=[(1e-12, 1)] * m) for s in starts[:OPTIMISER_STARTS]
    ]
    shares = min(fits, key=lambda fit: fit.fun).x
    return shares @ vertices / shares.sum()


def _probes(m: int) -> np.ndarray:
    """Return weights of ``m`` vertices: each vertex alone, and 32 members in between."""
    return np.vstack([np.eye(m), np.random.default_rng(0).dirichlet(np.full(m, 2 / m), 32)])


def _heavy_tailed(pool: Pool, eta: np.ndarray) -> bool:
    """Whether Hill's tail index of a member's weights is above 1/2, where their variance is infinite."""
    log_weights = np.sort(pool.statistic @ eta + pool.base)
    top = log_weights[-int(min(3 * np.sqrt(len(log_weights)), len(log_weights) / 5 + 1)) :]
    return bool(top.mean() - top[0] > 0.5)
