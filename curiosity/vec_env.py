"""The wrapper for Stable-Baselines3's `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from .engine import Curiosity


class VecCuriosity(VecEnvWrapper):
    """Adds a curiosity bonus to the rewards of a `VecEnv`. Takes the keyword arguments of `Settings`."""

    def __init__(self, venv: VecEnv, **settings: Any) -> None:
        super().__init__(venv)
        self.curiosity = Curiosity(venv.observation_space, venv.action_space, venv.num_envs, **settings)
        self._envs = np.arange(venv.num_envs)

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self.curiosity.begin(self.curiosity.encode(observations, self._envs), self._envs)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.array(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, task_rewards, dones, infos = self.venv.step_wait()
        features = self.curiosity.encode(observations, self._envs)
        ended = dones.nonzero()[0]
        starts = features[ended]
        for env in ended:
            features[env] = self.curiosity.encode(
                infos[env]["terminal_observation"], self._envs[env : env + 1]
            )
        rewards, figures = self.curiosity.step(self._actions, features, task_rewards, self._envs)
        if len(ended):
            self.curiosity.begin(starts, ended)
        for key, values in figures.items():
            for info, value in zip(infos, values.tolist(), strict=True):
                info[key] = value
        return observations, rewards.astype(np.float32), dones, infos
