"""What an estimate returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class ConvergenceWarning(UserWarning):
    """A result rests on too few effective draws or on a heavy tail, or a budget ran out."""


@dataclass(frozen=True)
class Result:
    """A lower or an upper expectation.

    Attributes:
        value: The estimate: all draws reweighted to the extreme member, or with no pool, `sampled`.
        interval: A 95% interval for it, which covers Monte Carlo error only.
        sampled: The extreme of the method's own sample means, such as the chain's least leaf. Being the
            extreme of many noisy means, it is biased outwards.
        parameters: The extreme member, in the set's own parameters.
        ess: The least effective sample size, over the vertices, some inner members and the extreme one.
        gap: How far beyond `sampled` an unvisited leaf may lie; 0 unless a budget ran out.
        splits: Splits of the polytope.
        n_evals: Evaluations of the function, or episodes.
        conservative: Whether the set holds more distributions than were asked for.
        problems: Why the result should not be trusted; empty if it has converged.
        return_range: The range that the interval allows for. With none, it cannot allow for unseen values.
        no_effect: Parameters that the env reads, but that changed none of a few pairs of episodes.
    """

    value: float
    interval: tuple[float, float]
    sampled: float
    parameters: dict[str, Any]
    ess: float
    gap: float
    splits: int
    n_evals: int
    conservative: bool
    problems: tuple[str, ...]
    return_range: tuple[float, float] | None = None
    no_effect: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether every diagnostic passed."""
        return not self.problems

    def __str__(self) -> str:
        low, high = self.interval
        side = type(self).__name__.lower()
        lines = [
            f"{side} expectation {self.value:.4g}, 95% interval [{low:.4g}, {high:.4g}]",
            f"at {_describe(self.parameters)}" + " (in a polygon around the ranges)" * self.conservative,
            f"sampled extreme {self.sampled:.4g}, gap {self.gap:.2g}, "
            f"ESS {self.ess:.0f}, {self.n_evals} evaluations",
            *([] if self.return_range else ["with no return_range, this assumes no rare, unseen values"]),
            *(f"{name} showed no effect: it has none, or only a rare one" for name in self.no_effect),
            *(f"NOT CONVERGED: {problem}" for problem in self.problems),
        ]
        return "\n  ".join(lines)


class Lower(Result):
    """The least expectation over a credal set."""

    @property
    def leaf_min(self) -> float:
        """The branching chain's own minimum, `sampled`."""
        return self.sampled

    @property
    def argmin(self) -> dict[str, Any]:
        """The worst distribution, `parameters`."""
        return self.parameters


class Upper(Result):
    """The greatest expectation over a credal set."""

    @property
    def leaf_max(self) -> float:
        """The branching chain's own maximum, `sampled`."""
        return self.sampled

    @property
    def argmax(self) -> dict[str, Any]:
        """The best distribution, `parameters`."""
        return self.parameters


class Bounds(NamedTuple):
    """Both ends, from the same draws."""

    lower: Lower
    upper: Upper


class Envelope(NamedTuple):
    """A lower and an upper expected return that need no search, and a 95% interval around both."""

    lower: float
    upper: float
    interval: tuple[float, float]


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + ", ".join(f"{name}={_describe(entry)}" for name, entry in value.items()) + ")"
    return "[" + ", ".join(map(_describe, value)) + "]" if isinstance(value, list) else f"{value:.4g}"
