"""Lower and upper returns from rollouts imagined in a learned model, trusted less where its EU is high."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from ..sampling.intervals import high_end, low_end, weighted_mean
from ..sampling.results import Envelope
from ..sampling.settings import require_integer
from ..sets.families import ends
from .policies import Actor
from .real import require_discount

Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def imagined_return_bounds(
    policy: Any,
    model: Any,
    env: gym.Env,
    reward: Rule,
    terminated: Rule,
    return_range: Sequence[float],
    *,
    predicts: Literal["change", "next"] | None = None,
    s: float = 1.0,
    episodes: int = 200,
    max_steps: int | None = None,
    gamma: float = 1.0,
    seed: int = 0,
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
        env: Gives the spaces, the first observations and the time limit. It is reset, and never stepped.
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
    worst, best = ends("return_range", return_range).tolist()
    steps: Any = getattr(env.spec, "max_episode_steps", None) if max_steps is None else max_steps
    require_integer("max_steps", steps, 1)
    require_integer("episodes", episodes, 2)
    require_discount(gamma)
    strength = ends("s", s, above=0)[1]
    rng, actor = np.random.default_rng(seed), Actor(policy, vec_normalize, deterministic)
    dream = _Dream(model, env, predicts, rng)
    obs = np.array([env.reset(seed=start)[0] for start in rng.integers(2**31, size=episodes).tolist()])
    returns, faith, running = np.zeros(episodes), np.ones(episodes), np.arange(episodes)
    with actor.playing(seed):
        for t in range(steps):
            # A network acts on every row, to keep its recurrent state in place.
            action = np.array(actor(obs))[running] if actor.batched else np.array(actor(obs[running]))
            next_obs, epistemic = dream.step(obs[running], action)
            faith[running] *= (1 - epistemic**2) / (1 - epistemic**2 + strength * epistemic**2)
            known = epistemic < 1
            running = running[known]
            if len(running):
                transition = obs[running], action[known], next_obs[known]
                returns[running] += gamma**t * _apply("reward", reward, transition)
                obs[running] = next_obs[known]
                running = running[_apply("terminated", terminated, transition) == 0]
            if not len(running):
                break
    return _envelope(returns, faith, worst, best)


class _Dream:
    """A model's samples, in the env's own observations."""

    def __init__(self, model: Any, env: gym.Env, predicts: str | None, rng: np.random.Generator) -> None:
        if not isinstance(env.observation_space, gym.spaces.Box):
            raise ValueError(f"imagined rollouts need Box observations, got {env.observation_space}")
        if hasattr(model, "cdrm"):
            model, predicts = model.cdrm, "change"
        if predicts not in ("change", "next"):
            raise ValueError(f"say what the model predicts, 'change' or 'next'; got predicts={predicts!r}")
        self.model, self.adds, self.rng = model, predicts == "change", rng
        self.space, self.action_space = env.observation_space, env.action_space

    def step(self, obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a next observation for each row, and the EU, which is 1 where there is none."""
        codes = [gym.spaces.flatten(self.action_space, one) for one in action]
        x = np.hstack([obs.reshape(len(obs), -1), np.array(codes)], dtype=float)
        drawn = self.model.sample(x, seed=self.rng).reshape(len(x), -1)
        if drawn.size != obs.size:
            raise ValueError(
                f"the model gives {drawn.shape[1]} features, but an observation has {obs[0].size}"
            )
        epistemic = np.where(np.isnan(drawn).any(axis=1), 1, self.model.predict(x).epistemic)
        return (drawn.reshape(obs.shape) + self.adds * obs).clip(self.space.low, self.space.high), epistemic


def _apply(name: str, rule: Rule, transition: tuple[np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
    values, n = np.asarray(rule(*transition), dtype=float), len(transition[0])
    if values.shape not in ((), (n,)) or not np.isfinite(values).all():
        raise ValueError(f"{name} must return one finite number for each of {n} transitions, got {values}")
    return np.broadcast_to(values, n)


def _envelope(returns: np.ndarray, faith: np.ndarray, worst: float, best: float) -> Envelope:
    """Mix each return with the worst and with the best one, by the chance that the model held throughout."""
    outside = (faith > 0) & (np.abs(returns - returns.clip(worst, best)) > 1e-6 * (best - worst))
    if outside.any():
        raise ValueError(f"an imagined episode returned {returns[outside][0]:g}, outside {(worst, best)}")
    lower, upper = (weighted_mean(faith * returns + (1 - faith) * end) for end in (worst, best))
    return Envelope(lower.value, upper.value, (low_end(lower, worst, best), high_end(upper, worst, best)))
