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
from .intervals import high_end, low_end
from .methods import Found, Task
from .results import Bounds, ConvergenceWarning, Lower, Result, Upper
from .settings import Settings

MIN_ESS = 100
BLIND_ESS = 20  # below this, a worse member could go unnoticed, so the interval's outer end is infinite


def lower_expectation(f: Callable[..., Any], credal_set: CredalSet, **options: Any) -> Lower:
    """Estimate the least expectation of ``f`` over all members of a credal set.

    Args:
        f: Maps a batch of ``n`` outcomes (for a `Product`, a dict of batches) to ``n`` numbers.
        credal_set: The distributions that the outcome may follow.
        **options: The fields of `Settings`, such as ``n``, ``seed`` and ``method``.

    Warns:
        ConvergenceWarning: If a diagnostic fails. The result's ``problems`` say the same.
    """
    return _estimate(f, credal_set, Settings(**options), Lower)[0]


def upper_expectation(f: Callable[..., Any], credal_set: CredalSet, **options: Any) -> Upper:
    """Estimate the greatest expectation of ``f``. The arguments are those of `lower_expectation`."""
    return _estimate(f, credal_set, Settings(**options), Upper)[0]


def expectation_bounds(f: Callable[..., Any], credal_set: CredalSet, **options: Any) -> Bounds:
    """Estimate both ends from one pool of evaluations. The arguments are those of `lower_expectation`."""
    return Bounds(*_estimate(f, credal_set, Settings(**options), Lower, Upper))


def _estimate(f: Callable[..., Any], credal_set: CredalSet, settings: Settings, *kinds: type[Result]) -> list:
    settings.check(credal_set)
    rng = np.random.default_rng(settings.seed)
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (settings.progress and console.is_terminal)
    ) as bar:
        total = None if settings.walk else settings.n + len(kinds) * settings.n_fresh
        advance = partial(bar.advance, bar.add_task("Evaluating", total=total))
        task = Task(Evaluator(f, credal_set, settings, advance), credal_set, settings, rng)
        results = [_result(task, kind) for kind in kinds]
    for problem in dict.fromkeys(problem for result in results for problem in result.problems):
        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
    return results


def _result(task: Task, kind: type[Result]) -> Result:
    sign = 1 if kind is Lower else -1
    found = task.minimise(sign)
    fresh = task.recheck(found.eta, sign)
    worst, best = sorted(sign * end for end in task.f.span)
    # The least sample mean lies below that of the truly worst member, and any member's mean above the least.
    floor, low = found.sampled._replace(value=found.sampled.value - found.gap), -np.inf
    if np.isfinite(floor.value) and found.ess >= BLIND_ESS and not found.too_narrow:
        low = min(low_end(floor, worst, best), low_end(found.estimate, worst, best))
    ends = [sign * end for end in (low, high_end(fresh, worst, best), found.estimate.value)]
    return kind(
        value=sign * found.estimate.value,
        interval=(float(np.nanmin(ends)), float(np.nanmax(ends))),
        sampled=sign * found.sampled.value,
        parameters=task.credal_set.parameters(found.eta),
        ess=float(found.ess),
        gap=float(found.gap),
        splits=found.splits,
        n_evals=task.f.count,
        conservative=task.credal_set.conservative,
        problems=_problems(found, task.settings, constant=worst == best),
    )


def _problems(found: Found, settings: Settings, constant: bool) -> tuple[str, ...]:
    checks = {
        "the budget ran out: raise max_splits or max_megabytes, or use method='importance'": found.gap > 0,
        "the proposal is too narrow for some members: widen it, or narrow the set": found.too_narrow,
        f"the effective sample size is {found.ess:.0f}, below {MIN_ESS}: draw more": found.ess < MIN_ESS,
        "every value was the same, so the interval cannot allow for rarer ones": constant,
        "postponed branching is biased, so the interval may miss": settings.postpone > 0,
    }
    return tuple(problem for problem, failed in checks.items() if failed)
