"""Lower and upper expected returns of a policy, from real episodes under uncertain env parameters."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import PositiveInt, validate_call

from ..sampling.expectation import expectation_bounds, lower_expectation, upper_expectation
from ..sampling.results import Bounds, Lower, Upper
from ..sampling.settings import VALIDATION, Probability
from ..sets.base import CredalSet, Product
from ..sets.families import Beta, as_range
from .policies import Actor

Parameters = CredalSet | Mapping[str, CredalSet | Sequence[float]]
EnvMaker = str | Callable[..., gym.Env]

EPISODE_OPTIONS = "env_kwargs", "configure", "gamma", "max_steps"
EPISODES_AT_ONCE = 32  # one call of a network costs much the same for all of them
MAX_STEPS = 10_000  # steps after which an episode with no time limit is taken never to end


def lower_return(policy: Any, env: EnvMaker, parameters: Parameters, **options: Any) -> Lower:
    """Estimate a policy's least expected return, when each episode draws the env's parameters anew.

    This is the worst *distribution* of the parameters, not their worst value.

    Args:
        policy: A function of one observation, an SB3 model, or the path of a saved one.
        env: A Gymnasium id, or a function that builds a new env. It gets named parameters as keywords,
            and the outcome of an unnamed set as its one argument.
        parameters: A credal set, or a dict of them by name. A ``(low, high)`` pair stands for `Beta.within`.
        **options: Those below, and the fields of `Settings` other than ``n`` and ``seeded``.

    Keyword Args:
        episodes: The size of the pool, 1000 by default. A quarter as many again check the result.
        env_kwargs: Fixed keyword arguments of ``env``.
        configure: ``configure(env, **parameters)`` sets them on a new env, in place of its constructor.
        vec_normalize: The ``VecNormalize`` that the policy was trained under, or its path. A live model's own
            is found. Returns are always in the env's own units.
        deterministic: Whether an SB3 policy takes its likeliest action, as it does by default.
        gamma: The discount, 1 by default.
        max_steps: Cut episodes at this length.
    """
    return _estimate(lower_expectation, policy, env, parameters, **options)


def upper_return(policy: Any, env: EnvMaker, parameters: Parameters, **options: Any) -> Upper:
    """Estimate a policy's greatest expected return. The arguments are those of `lower_return`."""
    return _estimate(upper_expectation, policy, env, parameters, **options)


def return_bounds(policy: Any, env: EnvMaker, parameters: Parameters, **options: Any) -> Bounds:
    """Estimate both ends from one pool of episodes. The arguments are those of `lower_return`."""
    return _estimate(expectation_bounds, policy, env, parameters, **options)


def _estimate(
    estimator: Callable[..., Any],
    policy: Any,
    env: EnvMaker,
    parameters: Parameters,
    episodes: int = 1000,
    vec_normalize: Any = None,
    deterministic: bool = True,
    **options: Any,
) -> Any:
    if isinstance(parameters, Mapping):
        parameters = Product(**{name: _as_set(name, given) for name, given in parameters.items()})
    own = {name: options.pop(name) for name in EPISODE_OPTIONS if name in options}
    play = Episodes(Actor(policy, vec_normalize, deterministic), env, **own)
    if isinstance(env, str) and play.configure is None and not isinstance(parameters, Product):
        raise ValueError(f"name the parameter that {env} should get, as in {{'slip': credal_set}}")
    options = {"progress": True, "batch_size": EPISODES_AT_ONCE} | options
    return estimator(play, parameters, n=episodes, seeded=True, **options)


def _as_set(name: str, given: CredalSet | Sequence[float]) -> CredalSet:
    if isinstance(given, CredalSet):
        return given
    low, high = as_range(name, given)
    if low == high:
        raise ValueError(f"{name} has the single value {low:g}: give a range, or fix it in env_kwargs")
    return Beta.within(low, high)


class Episodes:
    """The function from a batch of parameters and seeds to one return each."""

    @validate_call(config=VALIDATION)
    def __init__(
        self,
        actor: Actor,
        env: Any,
        env_kwargs: Mapping[str, Any] | None = None,
        configure: Callable[..., Any] | None = None,
        gamma: Probability = 1.0,
        max_steps: PositiveInt | None = None,
    ) -> None:
        if not (isinstance(env, str) or callable(env)):
            raise TypeError(f"env must be an id or a function that builds one for each episode, got {env}")
        self.actor, self.env, self.env_kwargs, self.configure = actor, env, env_kwargs or {}, configure
        self.gamma, self.max_steps = gamma, max_steps
        # Other processes have not registered the user's envs.
        self._spec = gym.registry.get(env) if isinstance(env, str) else None

    def __call__(self, outcomes: Any, seeds: np.ndarray) -> np.ndarray:
        size = len(seeds) if self.actor.batched else 1
        returns = []
        for first in range(0, len(seeds), size):
            with ExitStack() as stack:
                envs = [stack.enter_context(self._build(_row(outcomes, first + i))) for i in range(size)]
                stack.enter_context(self.actor.playing(int(seeds[first])))
                returns.append(self._play(envs, seeds[first : first + size].tolist()))
        return np.concatenate(returns)

    def _build(self, x: Any) -> gym.Env:
        args, kwargs = ((), x) if isinstance(x, dict) else ((x,), {})
        if self.configure is None:
            return self._make(*args, **{**self.env_kwargs, **kwargs})
        env = self._make(**self.env_kwargs)
        self.configure(env, *args, **kwargs)
        return env

    def _make(self, /, *args: Any, **kwargs: Any) -> gym.Env:
        if not isinstance(self.env, str):
            return self.env(*args, **kwargs)
        try:
            return gym.make(self._spec or self.env, disable_env_checker=True, **kwargs)
        except TypeError as error:
            message = f"{self.env} cannot be built with {[*kwargs]} (see configure)"
            raise ValueError(f"{message}: {error.__context__ or error}") from error

    def _play(self, envs: list[gym.Env], seeds: list[int]) -> np.ndarray:
        """Play one episode in each env, in step. A finished env keeps its row of recurrent state."""
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise ValueError("env returned the same object twice, but each episode needs a new env")
        observations = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
        returns, running = [0.0] * len(envs), list(range(len(envs)))
        limit = self.max_steps or max(getattr(envs[0].spec, "max_episode_steps", None) or 0, MAX_STEPS)
        for t in range(limit):
            actions, unfinished = self.actor(observations, envs), []
            for i in running:
                observations[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
                returns[i] += self.gamma**t * float(reward)
                if not (terminated or truncated):
                    unfinished.append(i)
            if not (running := unfinished):
                break
        if running and self.max_steps is None:
            raise ValueError(f"an episode was still running after {limit:,} steps: pass max_steps")
        return np.array(returns)


def _row(outcomes: Any, i: int) -> Any:
    if isinstance(outcomes, dict):
        return {name: _row(column, i) for name, column in outcomes.items()}
    return outcomes[i].item() if outcomes.ndim == 1 else outcomes[i]
