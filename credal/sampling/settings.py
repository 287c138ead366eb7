"""Every option of an estimate, and the constants that tune it."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from ..sets.base import CredalSet
from ..sets.polytope import MAX_DIMENSION

Method = Literal["branching", "enumeration", "rejection", "importance", "grid", "common"]
Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
# pydantic reads a NumPy integer through a float, which would round a large seed.
Seed = Annotated[NonNegativeInt, BeforeValidator(lambda x: int(x) if isinstance(x, np.integer) else x)]
VALIDATION = ConfigDict(extra="forbid", arbitrary_types_allowed=True, defer_build=True)
MAX_DRAWS = 10_000_000


@dataclass(frozen=True, config=VALIDATION)
class Settings:
    """The keyword arguments of `lower_expectation` and its relatives.

    Attributes:
        n: Steps of the chain, and so evaluations of ``f``.
        seed: The same seed gives the same result, on any number of processes.
        return_range: The least and the greatest value that ``f`` can take; one may be infinite. With it the
            interval holds for any distribution of values. Without it, it cannot allow for unseen ones.
        method: ``"branching"`` finds the least leaf by branch and bound, ``"enumeration"`` visits all.
            ``"rejection"`` is branching rejection sampling. ``"importance"`` minimises the reweighted mean,
            ``"grid"`` tries a grid of chains, and ``"common"`` exact samples from common random numbers.
        burn_in: Steps left out at the start of a chain.
        thin: Keep every ``thin``-th step after them.
        walk: Propose by a random walk, and not from one pool. Evaluations then grow with the leaves.
        step: The walk's move, in sds of the set's central member (for `Natural`, in units of x).
        postpone: Repeat the last state up to this many times in a row rather than split. This is biased.
        race: Drop the branches that a hypothesis test finds unpromising.
        max_splits: The budget of splits.
        max_megabytes: The cap on the branches' memory.
        seeded: Call ``f(x, seeds)``, with an integer for each outcome to seed its own randomness with.
        processes: Evaluate ``f`` on this many processes. A random ``f`` must then be ``seeded``.
        batch_size: The most outcomes in one call of ``f``; by default, each process's whole share.
        progress: Show a progress bar on a terminal.
        holdout: Further draws, aimed at the extreme member, as a share of ``n``.
        min_ess: A result with a lower effective sample size has not converged.
        min_interval_ess: Below this a worse member could go unseen, so the interval's outer end is infinite.
        min_variance_draws: Without ``return_range``, a result whose variance comes from fewer draws has not
            converged: rare values or a heavy tail dominate it.
        max_tail_index: A proposal is too narrow if its weights' tail index is higher. Above 1/2 their
            variance is infinite.
        test_members: Random inner members whose ESS is checked too, as a proposal can miss the middle.
        restarts: Starts of ``"importance"``'s optimiser, as the reweighted mean can have local minima.
        grid_steps: Along each edge, for ``"grid"``, in 0 to 4 dimensions. The size grows as their power.
        common_steps: The same for ``"common"``. Coarser, as each member needs evaluations of its own.
        race_start: The step of the first test, a power of two. Earlier batches are too correlated.
        race_level: The significance level, over all tests.
    """

    n: int = 2000
    seed: Seed = 0
    return_range: tuple[float, float] | None = None
    method: Method = "branching"
    burn_in: NonNegativeInt = 30
    thin: PositiveInt = 1
    walk: Literal["lattice", "gaussian"] | None = None
    step: Positive = 2.0
    postpone: NonNegativeInt = 0
    race: bool = False
    max_splits: NonNegativeInt = 300_000
    max_megabytes: PositiveFloat = 512
    seeded: bool = False
    processes: PositiveInt = 1
    batch_size: PositiveInt | None = None
    progress: bool = False
    holdout: Positive = 0.25
    min_ess: NonNegativeInt = 100
    min_interval_ess: NonNegativeInt = 20
    min_variance_draws: NonNegativeInt = 10
    max_tail_index: PositiveFloat = 0.5
    test_members: NonNegativeInt = 32
    restarts: PositiveInt = 4
    grid_steps: Annotated[tuple[PositiveInt, ...], Field(min_length=5)] = (1, 32, 8, 4, 3)
    common_steps: Annotated[tuple[PositiveInt, ...], Field(min_length=5)] = (1, 8, 2, 2, 1)
    race_start: Literal[32, 64, 128, 256, 512, 1024, 2048, 4096] = 256
    race_level: Annotated[float, Field(gt=0, lt=1)] = 0.05

    def __post_init__(self) -> None:
        if self._needs_leaves and self.method not in ("branching", "enumeration"):
            raise ValueError(f"walk, postpone and race apply to the branching chain, not to {self.method!r}")
        if self.return_range and not self.return_range[0] < self.return_range[1]:
            raise ValueError(f"return_range must be (low, high) with low < high, got {self.return_range}")
        if not (fewest := self.burn_in + 20 * self.thin) <= self.n <= MAX_DRAWS:
            raise ValueError(f"n, the draws or episodes, must be {fewest} to {MAX_DRAWS:,}, got {self.n}")

    @property
    def _needs_leaves(self) -> bool:
        return bool(self.walk or self.postpone or self.race)

    @property
    def enumerates(self) -> bool:
        """Whether every leaf is visited. The search needs one pool and chains without heuristics."""
        return self._needs_leaves or self.method in ("enumeration", "rejection")

    @property
    def has_pool(self) -> bool:
        """Whether a pool is drawn. A distribution-free interval needs one, whatever the method."""
        return bool(self.return_range) or not (self.walk or self.method == "common")

    @property
    def n_holdout(self) -> int:
        """The further draws, once the extreme member is chosen."""
        return max(int(self.n * self.holdout), 10)

    @property
    def max_bytes(self) -> float:
        """The cap on the branches' memory."""
        return self.max_megabytes * 1e6

    def check(self, credal_set: CredalSet) -> None:
        """Refuse a set that the method cannot handle, before anything is evaluated."""
        if not isinstance(credal_set, CredalSet):
            raise TypeError(f"expected a credal set, such as Normal(mean=(0, 1), sd=1), got {credal_set!r}")
        if credal_set.dimension > MAX_DIMENSION and self.method != "importance":
            raise ValueError(
                f"this set has {credal_set.dimension} free parameters, and method={self.method!r} supports "
                f"{MAX_DIMENSION}: fix some (a spread, say), or use method='importance'"
            )
        if self.method == "common" and not credal_set.n_uniforms:
            raise ValueError("method='common' needs exact samples of the members, which Natural cannot draw")
