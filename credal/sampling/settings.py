"""Every option of an estimate, checked once."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..sets.base import CredalSet
from ..sets.polytope import MAX_DIMENSION

Method = Literal["branching", "enumeration", "rejection", "importance", "grid", "common"]
MAX_DRAWS = 10_000_000
LEAST = {"n": 1, "seed": 0, "burn_in": 0, "thin": 1, "postpone": 0, "max_splits": 0, "processes": 1}


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `lower_expectation` and its relatives.

    Attributes:
        n: Steps of the chain, and so evaluations of ``f``. A quarter as many fresh draws check each result.
        seed: The same seed gives the same result, on any number of processes.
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
    """

    n: int = 2000
    seed: int = 0
    method: Method = "branching"
    burn_in: int = 30
    thin: int = 1
    walk: Literal["lattice", "gaussian"] | None = None
    step: float = 2.0
    postpone: int = 0
    race: bool = False
    max_splits: int = 300_000
    max_megabytes: float = 512
    seeded: bool = False
    processes: int = 1
    batch_size: int | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            raise ValueError(f"method must be one of {get_args(Method)}, got {self.method!r}")
        if self.walk not in ("lattice", "gaussian", None):
            raise ValueError(f"walk must be 'lattice', 'gaussian' or None, got {self.walk!r}")
        if self._needs_leaves and self.method not in ("branching", "enumeration"):
            raise ValueError(f"walk, postpone and race apply to the branching chain, not to {self.method!r}")
        for name, least in LEAST.items():
            require_integer(name, getattr(self, name), least)
        if self.batch_size is not None:
            require_integer("batch_size", self.batch_size, 1)
        if not (0 < self.step < float("inf") and self.max_megabytes > 0):
            raise ValueError(
                f"step and max_megabytes must be positive, got {self.step}, {self.max_megabytes}"
            )
        if not (fewest := self.burn_in + 20 * self.thin) <= self.n <= MAX_DRAWS:
            raise ValueError(
                f"the number of draws or episodes must be {fewest} to {MAX_DRAWS:,}, got {self.n}"
            )

    @property
    def _needs_leaves(self) -> bool:
        return bool(self.walk or self.postpone or self.race)

    @property
    def enumerates(self) -> bool:
        """Whether every leaf is visited. The search needs one pool and chains without heuristics."""
        return self._needs_leaves or self.method in ("enumeration", "rejection")

    @property
    def n_fresh(self) -> int:
        """The draws that check a result."""
        return max(self.n // 4, 10)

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
            raise ValueError(
                "method='common' needs members that can be sampled exactly, which Natural's cannot"
            )


def require_integer(name: str, value: int, least: int) -> None:
    """Raise ``ValueError`` unless ``value`` is an integer of at least ``least``."""
    if not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
