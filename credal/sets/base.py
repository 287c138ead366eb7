"""Credal sets: exponential families ``p(x) ~ h(x) exp(eta @ T(x))`` with ``eta`` anywhere in a polytope."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

MAX_VERTICES = 4096
MAX_COMPONENTS = 128  # of the proposal, whose density costs a pass over the points for each
COMPONENT_SPACING = 0.7  # in sds: this near to a component, a member's importance weights stay even


class CredalSet(ABC):
    """A set of distributions over outcomes ``x``.

    Samplers work on *points*, ``(n, width)`` arrays in coordinates where nothing underflows (the logarithm of
    a positive outcome, say), and on ``eta`` in coordinates where the polytope is round and full-dimensional.

    Attributes:
        vertices: The polytope's corners, ``(m, dimension)``.
        width: Coordinates of one point.
        n_uniforms: Uniform numbers that `transform` needs for one point; 0 if members cannot be sampled.
        conservative: Whether the polytope holds more distributions than were asked for.
    """

    vertices: np.ndarray
    width = 1
    n_uniforms = 0
    conservative = False

    @property
    def dimension(self) -> int:
        """The number of free parameters."""
        return self.vertices.shape[1]

    @abstractmethod
    def terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ``T``, ``(n, dimension)``, and ``log h``, ``(n,)``, which is ``-inf`` off the support."""

    @abstractmethod
    def propose(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return ``n`` points from one distribution that covers every member, and their log density."""

    @abstractmethod
    def transform(self, eta: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Turn ``(n, n_uniforms)`` uniform numbers into points that follow the member ``eta``."""

    @abstractmethod
    def outcomes(self, points: np.ndarray) -> Any:
        """Return points as the user's function sees them."""

    @abstractmethod
    def parameters(self, eta: np.ndarray) -> dict[str, Any]:
        """Describe the member ``eta`` in the parameters that the set was given in."""

    def log_proposal(self, points: np.ndarray) -> np.ndarray:
        """Return the log density of `propose` at any points. Needed if members can be sampled."""
        raise NotImplementedError

    def log_partition(self, eta: np.ndarray) -> float:
        """Return the log of the integral of ``h exp(eta @ T)``. Needed if members can be sampled."""
        raise NotImplementedError

    def sample(self, eta: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Return ``n`` independent points that follow the member ``eta``."""
        return self.transform(eta, rng.random((n, self.n_uniforms)))

    def walk_start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a point for a random walk to start from, and each coordinate's spread."""
        points = self.sample(self.vertices.mean(axis=0), 100, rng)
        return points[0], points.std(axis=0)


class Family(CredalSet):
    """The members of one family whose natural parameters ``theta`` lie in the hull of ``corners``."""

    def __init__(self, corners: ArrayLike) -> None:
        self._corners = np.unique(np.asarray(corners, dtype=float), axis=0)
        self._origin = self._corners.mean(axis=0)
        spread, rounding = np.ptp(self._corners, axis=0), 1e-14 * np.abs(self._corners).max(axis=0)
        units = np.where(spread > 100 * rounding, spread, np.inf)
        left, sizes, right = np.linalg.svd((self._corners - self._origin) / units, full_matrices=False)
        free = sizes > 1e-9 + (rounding / units).max()
        self.vertices = np.ascontiguousarray(left[:, free])
        self._basis = sizes[free, None] * right[free] * spread

    @abstractmethod
    def _terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the statistic that goes with ``theta``, and ``log h``."""

    @abstractmethod
    def _parameters(self, theta: np.ndarray) -> dict[str, Any]: ...

    def _transform(self, theta: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _log_partition(self, theta: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        statistic, log_base = self._terms(points)
        return statistic @ self._basis.T, log_base + statistic @ self._origin

    def transform(self, eta: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self._transform((self._origin + eta @ self._basis)[None], uniforms)

    def parameters(self, eta: np.ndarray) -> dict[str, Any]:
        described = self._parameters(self._origin + eta @ self._basis)
        return {name: np.asarray(value).tolist() for name, value in described.items()}

    def propose(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        members, shares = self._mixture
        points = self._transform(rng.choice(members, n, p=shares), rng.random((n, self.n_uniforms)))
        return points, self.log_proposal(points)

    def log_partition(self, eta: np.ndarray) -> float:
        return self._log_partition((self._origin + eta @ self._basis)[None])[0]

    def log_proposal(self, points: np.ndarray) -> np.ndarray:
        (members, shares), (statistic, log_base) = self._mixture, self._terms(points)
        log_density = np.full(len(points), -np.inf)
        for theta, log_scale in zip(members, np.log(shares) - self._log_partition(members), strict=True):
            log_density = np.logaddexp(log_density, statistic @ theta + log_scale)
        return log_density + log_base

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """The proposal's components and weights: the corners, then the farthest until none is far."""
        # Skewed weights reach the thin ends of a set whose spread covers orders of magnitude.
        skews = np.linspace(1, 8, 2000)[:, None]
        weights = np.random.default_rng(0).random((len(skews), len(self._corners))) ** skews
        candidates = weights @ self._corners / weights.sum(axis=1, keepdims=True)
        members = self._corners
        nearest = np.min([self._distance(candidates, theta) for theta in members], axis=0)
        while nearest.max() > COMPONENT_SPACING**2 and len(members) < MAX_COMPONENTS:
            members = np.vstack([members, candidates[nearest.argmax()]])
            nearest = np.minimum(nearest, self._distance(candidates, members[-1]))
        return members, self._balanced_weights(members)

    def _balanced_weights(self, members: np.ndarray) -> np.ndarray:
        """Weights that raise the least effective sample size, by making all members' about the same."""
        repeated = members.repeat(4096 // len(members), axis=0)
        points = self._transform(repeated, np.random.default_rng(0).random((len(repeated), self.n_uniforms)))
        densities = special.softmax(self._terms(points)[0] @ members.T - self._log_partition(members), axis=1)
        shares = np.ones(len(members))
        for _ in range(10):
            shares *= (1 / (densities @ shares)) @ densities**2  # each member's mean squared weight
            shares /= shares.sum()
        return shares

    def _distance(self, members: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Eight times the Bhattacharyya distance: for Normals of equal sd, the squared distance in sds."""
        ends = self._log_partition(members) + self._log_partition(theta[None])
        return 4 * ends - 8 * self._log_partition((members + theta) / 2)


class Natural(Family):
    """Your own exponential family, ``p(x) ~ h(x) exp(eta @ T(x))``; its normaliser is never needed.

    Args:
        statistic: ``T``, from a batch of outcomes to ``(n, d)``, or ``(n,)`` when ``d`` is 1.
        log_base: ``log h``, from a batch of outcomes to ``(n,)``; ``-inf`` off the support.
        vertices: Points whose convex hull ``eta`` lies in, ``(m, d)``, or ``(m,)`` when ``d`` is 1.
        proposal: A frozen SciPy distribution at least as wide as every member.
        start: With no proposal, the outcome that a random walk starts from.
    """

    def __init__(
        self,
        statistic: Callable[[np.ndarray], ArrayLike],
        log_base: Callable[[np.ndarray], ArrayLike],
        vertices: ArrayLike,
        proposal: Any = None,
        start: ArrayLike | None = None,
    ) -> None:
        corners = as_floats(vertices)
        if corners.ndim not in (1, 2) or corners.size == 0 or not np.isfinite(corners).all():
            raise ValueError(f"vertices must be a non-empty, finite (m, d) array, got {vertices!r}")
        _check_vertex_count(len(corners))
        if proposal is None and start is None:
            raise ValueError("Natural needs a proposal, or a start for a random walk")
        super().__init__(corners.reshape(len(corners), -1))
        self._statistic, self._log_base, self._proposal = statistic, log_base, proposal
        self._start = np.asarray(proposal.rvs(size=2, random_state=0)[0] if start is None else start, float)
        self.width = self._start.size

    def outcomes(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(len(points), *self._start.shape)

    def propose(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if self._proposal is None:
            raise ValueError(
                'this set has no proposal: give it one, or pass walk="lattice" and no return_range'
            )
        x = self._proposal.rvs(size=n, random_state=rng)
        log_density = getattr(self._proposal, "logpmf", None) or self._proposal.logpdf
        return np.reshape(x, (n, -1)).astype(float), log_density(x)

    def walk_start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self._start.ravel(), np.ones(self.width)

    def _terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, n = self.outcomes(points), len(points)
        log_base = np.broadcast_to(as_floats(self._log_base(x)), n)
        with np.errstate(divide="ignore", invalid="ignore"):  # T need not exist off the support
            statistic = as_floats(self._statistic(x))
        if statistic.shape[:1] != (n,) or statistic.size != n * len(self._origin):
            raise ValueError(f"statistic must return shape {(n, len(self._origin))}, got {statistic.shape}")
        statistic = np.where(log_base[:, None] == -np.inf, 0, statistic.reshape(n, -1))
        if not (np.isfinite(statistic).all() and (log_base < np.inf).all()):
            raise ValueError(
                "statistic and log_base must be finite, except for log_base = -inf off the support"
            )
        return statistic, log_base

    def _parameters(self, theta: np.ndarray) -> dict[str, Any]:
        return {"eta": theta}


class Product(CredalSet):
    """Independent outcomes, each with a credal set of its own. Functions see a dict of arrays.

    Example:
        ``Product(slip=Beta(mean=(0.1, 0.3), concentration=20), mass=Gamma(mean=(1, 2), shape=50))``
    """

    def __init__(self, /, **factors: CredalSet) -> None:
        if not factors or not all(isinstance(factor, CredalSet) for factor in factors.values()):
            raise ValueError(f"Product needs one or more named credal sets, got {factors!r}")
        self.factors, sets = factors, factors.values()
        _check_vertex_count(math.prod(len(s.vertices) for s in sets))
        self.vertices = np.array(
            [np.concatenate(row) for row in itertools.product(*(s.vertices for s in sets))]
        )
        self.width = sum(s.width for s in sets)
        self.n_uniforms = sum(s.n_uniforms for s in sets) if all(s.n_uniforms for s in sets) else 0
        self.conservative = any(s.conservative for s in sets)

    def _columns(self, array: np.ndarray, size: str) -> Iterator[tuple[CredalSet, np.ndarray]]:
        """Pair each factor with its own columns of ``array``; ``size`` names how many it has."""
        ends = np.cumsum([getattr(factor, size) for factor in self.factors.values()])
        return zip(self.factors.values(), np.split(array, ends[:-1], axis=-1), strict=True)

    def terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        statistics, log_bases = zip(*(s.terms(own) for s, own in self._columns(points, "width")), strict=True)
        return np.hstack(statistics), np.sum(log_bases, axis=0)

    def propose(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        points, log_densities = zip(*(s.propose(n, rng) for s in self.factors.values()), strict=True)
        return np.hstack(points), np.sum(log_densities, axis=0)

    def log_proposal(self, points: np.ndarray) -> np.ndarray:
        return np.sum([s.log_proposal(own) for s, own in self._columns(points, "width")], axis=0)

    def log_partition(self, eta: np.ndarray) -> float:
        return sum(s.log_partition(own) for s, own in self._columns(eta, "dimension"))

    def transform(self, eta: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        shares = zip(self._columns(eta, "dimension"), self._columns(uniforms, "n_uniforms"), strict=True)
        return np.hstack([s.transform(own_eta, own_uniforms) for (s, own_eta), (_, own_uniforms) in shares])

    def outcomes(self, points: np.ndarray) -> dict[str, Any]:
        shares = zip(self.factors, self._columns(points, "width"), strict=True)
        return {name: s.outcomes(own) for name, (s, own) in shares}

    def parameters(self, eta: np.ndarray) -> dict[str, Any]:
        shares = zip(self.factors, self._columns(eta, "dimension"), strict=True)
        return {name: s.parameters(own) for name, (s, own) in shares}

    def walk_start(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        starts, spreads = zip(*(s.walk_start(rng) for s in self.factors.values()), strict=True)
        return np.concatenate(starts), np.concatenate(spreads)


def as_floats(given: Any) -> np.ndarray:
    """Return a user's numbers as floats, with NaN for masked ones, which NumPy would silently unmask."""
    return np.asarray(np.ma.asarray(given, dtype=float).filled(np.nan))


def _check_vertex_count(count: int) -> None:
    if count > MAX_VERTICES:
        raise ValueError(
            f"a credal set may have at most {MAX_VERTICES} vertices, got {count}: fix some parameters"
        )
