"""The wrapper for one `gymnasium.Env`."""

import pickle
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ..bonuses.bonus import Bonus
from ..core.engine import Curiosity
from .stack import check_beneath


class CuriosityWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds a curiosity bonus to the reward of one env. Takes the keyword arguments of `Settings`.

    Each wrapper learns alone. For many envs, `VectorCuriosity` and `VecCuriosity` share one model.
    """

    def __init__(self, env: gym.Env, **settings: Any) -> None:
        check_beneath(env, gym.Env)
        gym.Wrapper.__init__(self, env)
        recorded = dict(settings)
        if isinstance(bonus := settings.get("bonus"), Bonus):
            # Specs get copied and rebuilt, so they hold the recipe for an untrained bonus, never the model.
            recorded["bonus"] = partial(pickle.loads, cloudpickle.dumps(bonus))
        gym.utils.RecordConstructorArgs.__init__(self, **recorded)
        self.curiosity = Curiosity(env.observation_space, env.action_space, 1, **settings)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The env's spec. While the bonus learns, a repeated episode is paid differently."""
        if (spec := super().spec) and self.env.spec:
            spec.nondeterministic = self.env.spec.nondeterministic or not self.curiosity.frozen
        return spec

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        curiosity = self.curiosity
        features = curiosity.encode(observation, curiosity.envs)
        curiosity.follow_seed(seed)
        curiosity.begin(features, curiosity.envs)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        curiosity, envs = self.curiosity, self.curiosity.envs
        actions = curiosity.encode_actions(action, envs)
        observation, task_reward, terminated, truncated, info = self.env.step(action)
        rewards, figures = curiosity.step(actions, curiosity.encode(observation, envs), task_reward)
        if terminated or truncated:
            figures = figures | curiosity.end(envs)
        info = info.copy()
        for key, values in figures.items():
            info[key] = values.item()
        curiosity.receipt = info["intrinsic_reward"]
        return observation, rewards.item(), terminated, truncated, info
