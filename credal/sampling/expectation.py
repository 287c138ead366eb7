"""Lower and upper expectations of a function over a credal set."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from ..sets.base import CredalSet
from .evaluation import Evaluator
from .intervals import margin
from .methods import Minimiser, Optimum
from .results import Bounds, ConvergenceWarning, Lower, Result, Upper
from .settings import Settings


def lower_expectation(f: Callable[..., Any], credal_set: CredalSet, **options: Any) -> Lower:
    """Estimate the least expectation of ``f`` over all members of a credal set.

    Args:
        f: Maps a batch of ``n`` outcomes (for a `Product`, a dict of batches) to ``n`` numbers.
        credal_set: The distributions that the outcome may follow.
        **options: The fields of `Settings`, such as ``n``, ``seed`` and ``method``.

    Warns:
        ConvergenceWarning: If a diagnostic fails. The result's ``problems`` say the same.
    """
    return estimate(f, credal_set, Settings(**options), Lower)[0]


def upper_expectation(f: Callable[..., Any], credal_set: CredalSet, **options: Any) -> Upper:
    """Estimate the greatest expectation of ``f``. The arguments are those of `lower_expectation`."""
    return estimate(f, credal_set, Settings(**options), Upper)[0]


def expectation_bounds(f: Callable[..., Any], credal_set: CredalSet, **options: Any) -> Bounds:
    """Estimate both ends from one pool of evaluations. The arguments are those of `lower_expectation`."""
    return Bounds(*estimate(f, credal_set, Settings(**options), Lower, Upper))


def estimate(
    f: Callable[..., Any],
    credal_set: CredalSet,
    settings: Settings,
    *kinds: type[Result],
    stacklevel: int = 3,
) -> list:
    """Return a result of each kind, `Lower` or `Upper`, and warn of their problems."""
    settings.check(credal_set)
    rng = np.random.default_rng(settings.seed)
    console = Console(stderr=True)
    hidden = not (settings.progress and console.is_terminal)
    with Progress(console=console, transient=True, disable=hidden) as bar:
        total = None if settings.walk else settings.n + len(kinds) * settings.n_holdout
        advance = partial(bar.advance, bar.add_task("Evaluating", total=total))
        minimiser = Minimiser(Evaluator(f, credal_set, settings, advance), credal_set, settings, rng)
        results = [_result(minimiser, kind) for kind in kinds]
    for problem in dict.fromkeys(problem for result in results for problem in result.problems):
        warnings.warn(problem, ConvergenceWarning, stacklevel=stacklevel)
    return results


def _result(minimiser: Minimiser, kind: type[Result]) -> Result:
    sign = 1 if kind is Lower else -1
    found = minimiser.minimise(sign)
    limits = found.limits or _limits(found, minimiser.settings, *sorted(sign * x for x in minimiser.f.seen))
    ends = [sign * end for end in (*limits, found.estimate.value)]
    return kind(
        value=sign * found.estimate.value,
        interval=(float(np.nanmin(ends)), float(np.nanmax(ends))),
        sampled=sign * found.sampled.value,
        parameters=minimiser.credal_set.parameters(found.eta),
        ess=float(found.ess),
        gap=float(found.gap),
        splits=found.splits,
        n_evals=minimiser.f.count,
        conservative=minimiser.credal_set.conservative,
        problems=_problems(found, minimiser.settings, constant=not np.ptp(minimiser.f.seen)),
        return_range=minimiser.settings.return_range,
    )


def _limits(found: Optimum, settings: Settings, least: float, most: float) -> tuple[float, float]:
    """Return the normal approximation's interval, given the least and the greatest value seen."""
    # The least sample mean lies below that of the truly worst member, and any member's mean above the least.
    bound, low = found.sampled._replace(value=found.sampled.value - found.gap), -np.inf
    if np.isfinite(bound.value) and found.ess >= settings.min_interval_ess and not found.too_narrow:
        low = min(mean.value - margin(mean, least) for mean in (bound, found.estimate))
    return low, found.holdout.value + margin(found.holdout, most)


def _problems(found: Optimum, settings: Settings, constant: bool) -> tuple[str, ...]:
    least, draws = settings.min_ess, found.estimate.variance_size
    unbounded = not np.isfinite(settings.return_range or np.inf).all()
    heavy = unbounded and not constant and draws < settings.min_variance_draws
    checks = {
        "the budget ran out: raise max_splits or max_megabytes, or use method='importance'": found.gap > 0,
        "the proposal is too narrow for some members: widen it, or narrow the set": found.too_narrow,
        f"the effective sample size is {found.ess:.0f}, below {least}: draw more": found.ess < least,
        "every value was the same, so the tail is unknown: give a finite return_range": unbounded
        and constant,
        "a few rare values dominate, so the tail is unknown: give a finite return_range, or draw more": heavy,
        "postponed branching is biased, so the interval may miss": settings.postpone > 0,
    }
    return tuple(problem for problem, failed in checks.items() if failed)
