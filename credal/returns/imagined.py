"""Lower and upper returns from rollouts imagined in a learned model, trusted less where its EU is high."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from pydantic import Field, PositiveInt, SkipValidation, validate_call

from ..sampling.intervals import lower_limit, upper_limit, weighted_mean
from ..sampling.results import Envelope
from ..sampling.settings import VALIDATION, Positive, Probability, Seed
from ..sets.base import as_floats
from ..sets.families import Range, as_range
from .policies import Actor

TransitionFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@runtime_checkable
class WorldModel(Protocol):
    """What a rollout needs of a bonus's world model. Observations are flat, and discrete actions one-hot."""

    def sample_change(self, obs: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one draw of each row's change, and NaN where the model has no data."""

    def uncertainty(self, obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's EU and AU."""


@validate_call(config=VALIDATION)
def imagined_return_bounds(
    policy: Any,
    model: Any,
    env: SkipValidation[gym.Env],
    reward: SkipValidation[TransitionFunction],
    terminated: SkipValidation[TransitionFunction],
    return_range: SkipValidation[Range],
    *,
    predicts: Literal["change", "next"] | None = None,
    s: Positive = 1.0,
    episodes: Annotated[int, Field(ge=2)] = 200,
    max_steps: PositiveInt | None = None,
    gamma: Probability = 1.0,
    seed: Seed = 0,
    vec_normalize: Any = None,
    deterministic: bool = True,
) -> Envelope:
    """Find how far a policy's imagined return could move if the model were wrong where it has little data.

    CDRM's EU is ``1 / sqrt(1 + N)`` where ``N`` rows stand behind a prediction, and the imprecise Dirichlet
    model leaves a share ``s / (s + N)`` to the prior. So the credal set holds every world that departs from
    the model with at most that chance at each step, after which any return in ``return_range`` may follow.
    Its extremes need no search. EU does not bound the model's error, so this is a sensitivity analysis.

    Args:
        policy: A function of one observation, an SB3 model, or the path of a saved one.
        model: A bonus's world model, or a CDRM fitted on rows of (flat observation, flat action), with
            discrete actions one-hot.
        env: Gives the spaces, the first observations and the time limit. A copy of it is reset; an env
            that cannot be copied is reset itself.
        reward: ``reward(obs, action, next_obs)``, on batches.
        terminated: ``terminated(obs, action, next_obs)``, on batches.
        return_range: The worst and the best return that the task allows.
        predicts: Whether a fitted CDRM's output is the next observation or its change.
        s: The prior's weight; more widens the set. Where EU is 1, the model is never followed.
        episodes: Imagined episodes.
        max_steps: Their length at most; by default, the env's time limit.
        gamma: The discount.
        seed: For the first observations and the model's samples.
        vec_normalize: As in `lower_return`. The model sees raw observations.
        deterministic: As in `lower_return`.
    """
    worst, best = as_range("return_range", return_range).tolist()
    if not (steps := max_steps or getattr(env.spec, "max_episode_steps", None)):
        raise ValueError("the env has no time limit: pass max_steps")
    rng, actor = np.random.default_rng(seed), Actor(policy, vec_normalize, deterministic)
    rollout = ModelRollout(model, env, predicts, rng)
    obs = rollout.reset(episodes)
    returns, survival, running = np.zeros(episodes), np.ones(episodes), np.arange(episodes)
    with actor.playing(seed):
        for t in range(steps):
            # A network acts on every row, to keep its recurrent state in place.
            action = np.array(actor(obs))[running] if actor.batched else np.array(actor(obs[running]))
            next_obs, epistemic = rollout.step(obs[running], action)
            survival[running] *= (1 - epistemic**2) / (1 - epistemic**2 + s * epistemic**2)
            known = epistemic < 1
            running = running[known]
            if len(running):
                transition = obs[running], action[known], next_obs[known]
                returns[running] += gamma**t * _apply("reward", reward, transition)
                obs[running] = next_obs[known]
                running = running[_apply("terminated", terminated, transition) == 0]
            if not len(running):
                break
    return _envelope(returns, survival, worst, best)


class ModelRollout:
    """Starts episodes as the env does, and steps them in a model."""

    def __init__(self, model: Any, env: gym.Env, predicts: str | None, rng: np.random.Generator) -> None:
        if not isinstance(env.observation_space, gym.spaces.Box):
            raise ValueError(f"imagined rollouts need Box observations, got {env.observation_space}")
        self.is_world_model = isinstance(model, WorldModel)
        if not (self.is_world_model or predicts):
            raise ValueError("say what the model predicts: pass predicts='change' or predicts='next'")
        self.model, self.env, self.space, self.rng = model, env, env.observation_space, rng
        self.predicts_change = self.is_world_model or predicts == "change"

    def reset(self, episodes: int) -> np.ndarray:
        """Return the first observations. They come from a copy, as the env may be in mid-episode."""
        env = self.env
        with suppress(Exception):  # open files, locks and simulators each refuse in their own way
            env = copy.deepcopy(env)
        return np.array(
            [env.reset(seed=seed)[0] for seed in self.rng.integers(2**31, size=episodes).tolist()]
        )

    def step(self, obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a next observation for each row, and the EU, which is 1 where there is none."""
        flat_action = np.array([gym.spaces.flatten(self.env.action_space, one) for one in action], float)
        drawn, epistemic = self._sample(obs.reshape(len(obs), -1).astype(float), flat_action)
        if drawn.size != obs.size:
            raise ValueError(f"the model gives {drawn[0].size} features, an observation has {obs[0].size}")
        next_obs = drawn.reshape(obs.shape) + self.predicts_change * obs
        unknown = np.isnan(drawn.reshape(len(obs), -1)).any(axis=1)
        return next_obs.clip(self.space.low, self.space.high), np.where(unknown, 1, epistemic)

    def _sample(self, obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.is_world_model:
            return self.model.sample_change(obs, action, self.rng), self.model.uncertainty(obs, action)[0]
        x = np.hstack([obs, action])
        return self.model.sample(x, seed=self.rng), self.model.predict(x).epistemic


def _apply(name: str, function: TransitionFunction, transition: tuple[np.ndarray, ...]) -> np.ndarray:
    values, n = as_floats(function(*transition)), len(transition[0])
    if values.shape not in ((), (n,)) or not np.isfinite(values).all():
        raise ValueError(f"{name} must return one finite number for each of {n} transitions, got {values}")
    return np.broadcast_to(values, n)


def _envelope(returns: np.ndarray, survival: np.ndarray, worst: float, best: float) -> Envelope:
    """Mix each return with the worst and with the best one, by the probability of surviving in the model."""
    outside = (survival > 0) & (np.abs(returns - returns.clip(worst, best)) > 1e-6 * (best - worst))
    if outside.any():
        raise ValueError(f"an imagined episode returned {returns[outside][0]:g}, outside {(worst, best)}")
    lower, upper = (weighted_mean(survival * returns + (1 - survival) * end) for end in (worst, best))
    interval = lower_limit(lower, worst, best), upper_limit(upper, worst, best)
    return Envelope(lower.value, upper.value, interval)
