"""Lower and upper expected returns of a policy, from real episodes under uncertain env parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from ..sampling.expectation import estimate
from ..sampling.results import Bounds, Lower, Result, Upper
from ..sampling.settings import Settings
from ..sets.base import CredalSet, Product
from ..sets.families import Beta, as_range
from . import effects
from .episodes import EPISODES_AT_ONCE, Episodes, row
from .policies import Actor

Parameters = CredalSet | Mapping[str, CredalSet | Sequence[float]]
EnvMaker = str | Callable[..., gym.Env]

EPISODE_OPTIONS = "env_kwargs", "configure", "gamma", "max_steps"
MAX_CHECK_EPISODES = 1000  # for each parameter, before it is said to have no effect


def lower_return(policy: Any, env: EnvMaker, parameters: Parameters, **options: Any) -> Lower:
    """Estimate a policy's least expected return, when each episode draws the env's parameters anew.

    This is the worst *distribution* of the parameters, not their worst value.

    Args:
        policy: A function of one observation, an SB3 model, or the path of a saved one.
        env: A Gymnasium id, or a function that builds a new env. It gets the outcome of an unnamed set
            as its one argument.
        parameters: A credal set, or a dict of them by name. A ``(low, high)`` pair stands for `Beta.within`.
            A name is a keyword of ``env``, or else a numeric attribute of the env or its class, or else
            a field of its MuJoCo model, such as ``"body_mass[torso]"`` or ``"gravity"``.
        **options: Those below, and the fields of `Settings` other than ``n`` and ``seeded``.

    Keyword Args:
        episodes: The size of the pool, 1000 by default. A quarter as many again are played under the
            worst distribution.
        return_range: The worst and the best return that the task allows. With it, the interval holds for
            any distribution of returns, and so allows for a disaster too rare to have been seen.
        check_effects: Whether to refuse a parameter that has no effect, as is the default.
        env_kwargs: Fixed keyword arguments of ``env``.
        configure: ``configure(env, **parameters)`` sets them on a new env, in place of its constructor.
        vec_normalize: The ``VecNormalize`` that the policy was trained under, or its path. A live model's own
            is found. Returns are always in the env's own units.
        deterministic: Whether an SB3 policy takes its likeliest action, as it does by default.
        gamma: The discount, 1 by default.
        max_steps: Cut episodes at this length.
    """
    return _estimate(policy, env, parameters, [Lower], **options)[0]


def upper_return(policy: Any, env: EnvMaker, parameters: Parameters, **options: Any) -> Upper:
    """Estimate a policy's greatest expected return. The arguments are those of `lower_return`."""
    return _estimate(policy, env, parameters, [Upper], **options)[0]


def return_bounds(policy: Any, env: EnvMaker, parameters: Parameters, **options: Any) -> Bounds:
    """Estimate both ends from one pool of episodes. The arguments are those of `lower_return`."""
    return Bounds(*_estimate(policy, env, parameters, [Lower, Upper], **options))


def _estimate(
    policy: Any,
    env: EnvMaker,
    parameters: Parameters,
    kinds: list[type[Result]],
    /,
    episodes: int = 1000,
    vec_normalize: Any = None,
    deterministic: bool = True,
    check_effects: bool = True,
    **options: Any,
) -> list:
    if isinstance(parameters, Mapping):
        parameters = Product(**{name: _as_set(name, given) for name, given in parameters.items()})
    own = {name: options.pop(name) for name in EPISODE_OPTIONS if name in options}
    play = Episodes(Actor(policy, vec_normalize, deterministic), env, **own)
    if isinstance(env, str) and not (play.build.configure or isinstance(parameters, Product)):
        raise ValueError(f"name the parameter that {env} should get, as in {{'slip': credal_set}}")
    options = {"progress": True, "batch_size": EPISODES_AT_ONCE} | options
    settings = Settings(n=episodes, seeded=True, **options)
    settings.check(parameters)
    doubtful, spent = _prepare(play, parameters, settings, check_effects)
    results = estimate(play, parameters, settings, *kinds, stacklevel=4)
    return [replace(result, n_evals=result.n_evals + spent, no_effect=doubtful) for result in results]


def _prepare(
    play: Episodes, parameters: CredalSet, settings: Settings, check_effects: bool
) -> tuple[tuple[str, ...], int]:
    """Find the parameters in the env, and return what `effects.check_effects` does."""
    rng = np.random.default_rng(settings.seed).spawn(2)[1]  # independent of the estimate's generators
    outcomes = _examples(parameters, min(settings.n, MAX_CHECK_EPISODES) // 2 + 1, settings, rng)
    if isinstance(parameters, Product) and not play.build.configure:
        play.build.locate(*outcomes[:2])
    seeds = rng.integers(2**31, size=len(outcomes)).tolist()
    return effects.check_effects(play, outcomes, seeds) if check_effects else ((), 0)


def _examples(credal_set: CredalSet, n: int, settings: Settings, rng: np.random.Generator) -> list[Any]:
    """Return up to ``n`` outcomes from all over the set."""
    if settings.walk and not credal_set.n_uniforms:
        start, spread = credal_set.walk_start(rng)
        points = start + spread * rng.standard_normal((n, len(start)))
    else:
        points = credal_set.propose(n, rng)[0]
    if len(points := points[credal_set.terms(points)[1] > -np.inf]) < 2:
        raise ValueError(f"only {len(points)} of {n} proposals lie in the support: change the proposal")
    outcomes = credal_set.outcomes(points)
    return [row(outcomes, i) for i in range(len(points))]


def _as_set(name: str, given: CredalSet | Sequence[float]) -> CredalSet:
    if isinstance(given, CredalSet):
        return given
    low, high = as_range(name, given)
    if low == high:
        raise ValueError(f"{name} has the single value {low:g}: give a range, or fix it in env_kwargs")
    return Beta.within(low, high)
