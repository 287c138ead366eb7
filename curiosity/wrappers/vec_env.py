"""The wrapper for Stable-Baselines3's `VecEnv`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from ..core.engine import Curiosity, Figures
from .restarts import like, step_with_restarts
from .stack import check_beneath


class VecCuriosity(VecEnvWrapper):
    """Adds a curiosity bonus to the rewards of a `VecEnv`. Takes the keyword arguments of `Settings`."""

    def __init__(self, venv: VecEnv, **settings: Any) -> None:
        check_beneath(venv, VecEnv)
        super().__init__(venv)
        self.curiosity = Curiosity(venv.observation_space, venv.action_space, venv.num_envs, **settings)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self.curiosity.follow_seed(seed)
        return self.venv.seed(seed)

    def reset(self) -> VecEnvObs:
        observations, envs = self.venv.reset(), self.curiosity.envs
        self.curiosity.begin(self.curiosity.encode(observations, envs), envs)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._encoded_actions = self.curiosity.encode_actions(actions, self.curiosity.envs)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, task_rewards, dones, infos = self.venv.step_wait()
        curiosity, actions, ended = self.curiosity, self._encoded_actions, dones.nonzero()[0]
        if len(ended):
            finals = [infos[env].get("terminal_observation") for env in ended]
            rewards, figures, returns = step_with_restarts(
                curiosity, actions, observations, task_rewards, ended, finals
            )
            _tell([infos[env] for env in ended], returns)
        else:
            features = curiosity.encode(observations, curiosity.envs)
            rewards, figures = curiosity.step(actions, features, task_rewards)
        _tell(infos, figures)
        curiosity.receipt = infos[0]["intrinsic_reward"]
        return observations, like(task_rewards, rewards), dones, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        if method_name == "compute_reward":
            warnings.warn(
                "rewards that HerReplayBuffer relabels carry no bonus; "
                "use curiogym.agents.CuriousHerReplayBuffer",
                stacklevel=2,
            )
        return self.venv.env_method(method_name, *args, **kwargs)


def _tell(infos: Sequence[dict[str, Any]], figures: Figures) -> None:
    for key, values in figures.items():
        for env, value in enumerate(values.tolist()):
            infos[env][key] = value
