"""What `make_agent` adds to SB3's algorithms."""

from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecTransposeImage
from torch.utils._pytree import tree_map

from ...curiosity import Curiosity, find_curiosity
from .exploration_policy import ExplorationPolicy, show_rollout, vector_features
from .networks import mixes_layouts


class EvalModeOutsideTraining(BaseAlgorithm):
    """Ends each round of training at once, so that the policy's new statistics take effect and are saved."""

    def train(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().train(*args, **kwargs)  # type: ignore[misc]
        finally:
            self.policy.set_training_mode(False)


class AnyImageLayout(BaseAlgorithm):
    """Leaves the images of a Dict as they are if SB3 cannot transpose them."""

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if mixes_layouts(env.observation_space):
            venv = env if isinstance(env, VecEnv) else DummyVecEnv([lambda: Monitor(env)])
            return VecTransposeImage(venv, skip=True)
        return BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper)


class NoiseForAnyEnvs(BaseAlgorithm):
    """SB3 saves a copy of the action noise for each env, which fits no other number of envs."""

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        noise = self.action_noise
        if isinstance(noise, VectorizedActionNoise) and noise.n_envs != self.n_envs:
            self.action_noise = noise.base_noise
        return super()._setup_learn(*args, **kwargs)

    def save(self, *args: Any, **kwargs: Any) -> None:
        noise = self.action_noise
        self.action_noise = noise.base_noise if isinstance(noise, VectorizedActionNoise) else noise
        try:
            super().save(*args, **kwargs)
        finally:
            self.action_noise = noise


def time_ordered(buffer: RolloutBuffer, device: torch.device) -> tuple[Any, torch.Tensor]:
    """The observations and actions of a rollout, with one row for each env of each step in turn."""

    def rows(values: Any) -> torch.Tensor:
        tensor = torch.from_numpy(values).flatten(0, 1)
        return (tensor.float() if tensor.is_floating_point() else tensor).to(device)  # MPS has no float64

    return tree_map(rows, buffer.observations), rows(buffer.actions)


class ShowsRollouts(OnPolicyAlgorithm):
    """Fits the policy's inputs to the true rollouts, and so to no call of a callback and no padding."""

    def _setup_model(self) -> None:
        super()._setup_model()
        if isinstance(self.policy, ExplorationPolicy):
            self.policy.recent = None

    def train(self) -> None:
        if vector_features(self.policy):
            show_rollout(self.policy, *time_ordered(self.rollout_buffer, self.device), self.n_envs)
        super().train()


class RewardsInTaskUnits(OnPolicyAlgorithm):
    """Divides the summed reward by the task's scale, so that one critic's values outlast a change of it."""

    def collect_rollouts(self, env: VecEnv, *args: Any, **kwargs: Any) -> bool:
        curiosity, normalizer = find_curiosity(env), self._vec_normalize_env
        if curiosity and curiosity.n_envs == env.num_envs and not (normalizer and normalizer.norm_reward):
            env = _Scaled(env, curiosity)
        return super().collect_rollouts(env, *args, **kwargs)


class _Scaled(VecEnvWrapper):
    def __init__(self, venv: VecEnv, curiosity: Curiosity) -> None:
        # Not VecEnv's constructor, which would question every env again for each rollout.
        self.venv, self.mixer, self.num_envs = venv, curiosity.mixer, venv.num_envs
        self.class_attributes = {}

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards / self.mixer.scale, dones, infos
