"""Collects PPO's rollouts with the task's rewards and the bonus kept apart."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from ...curiosity import Curiosity, find_curiosity
from ...curiosity.common.arrays import Array
from .critics import BonusRollout
from .exploration_policy import ExplorationPolicy
from .passes import MlpPasses, Passes
from .sampling import Sampler, sampler_class


class TwoStreamRollouts(OnPolicyAlgorithm):
    """`rollout_buffer` holds the task's rewards and values, and `bonus_rollout` the bonus's.

    Callbacks find SB3's names in their `locals`. Any other policy or buffer gets SB3's loop, and the sum.
    """

    policy: Any
    bonus_rollout: BonusRollout
    sampler: Sampler
    passes: Passes

    @property
    def has_two_critics(self) -> bool:
        stock_buffer = self.rollout_buffer_class in (RolloutBuffer, DictRolloutBuffer)
        return type(self.policy) is ExplorationPolicy and stock_buffer

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "bonus_rollout", "sampler", "passes"]

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        if not self.has_two_critics:
            return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        callback.on_rollout_start()
        self._start_rollout(n_rollout_steps)
        curiosity = _normalized_bonus(env)
        for n_steps in range(n_rollout_steps):
            obs_tensor = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
            actions, values, log_probs = self._act(obs_tensor, n_steps)
            clipped_actions = self._within_bounds(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            task_rewards = self._split_off_bonus(rewards, infos, n_steps, curiosity)
            for index in dones.nonzero()[0].tolist():
                task_rewards[index] += self._end_episode(infos[index], n_steps, index)
            starts: Any = self._last_episode_starts
            rollout_buffer.add(self._last_obs, actions, task_rewards, starts, values, log_probs)  # type: ignore[arg-type]
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        last_values, self.bonus_rollout.values[-1] = self._values(new_obs)
        values = torch.tensor(last_values[:, None])
        rollout_buffer.compute_returns_and_advantage(values, dones)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _start_rollout(self, n_steps: int) -> None:
        self.bonus_rollout = BonusRollout(n_steps, self.n_envs)
        self.sampler = sampler_class(self.policy)(self.policy, n_steps, self.n_envs)
        arguments = self.policy, self.sampler.reads_action_net
        self.passes = MlpPasses(*arguments) if MlpPasses.fits(*arguments) else Passes(*arguments)

    def _act(self, obs: Any, step: int) -> tuple[Array, Tensor, Tensor]:
        if self.use_sde and (step == 0 or (self.sde_sample_freq > 0 and step % self.sde_sample_freq == 0)):
            self.policy.reset_noise(self.n_envs)
        outputs, values = self.passes.infer(obs)
        actions, log_probs = self.sampler.sample(outputs, step)
        self.bonus_rollout.values[step] = values[:, 1]
        shape = self.action_space.shape or ()
        return actions.reshape(-1, *shape), torch.from_numpy(values[:, :1]), torch.from_numpy(log_probs)

    def _within_bounds(self, actions: Array) -> Array:
        if not isinstance(space := self.action_space, spaces.Box):
            return actions
        return (
            self.policy.unscale_action(actions)
            if self.policy.squash_output
            else actions.clip(space.low, space.high)
        )

    def _values(self, obs: Any) -> Array:
        """The task's and the bonus's, `(2, n)`."""
        return self.passes.infer(self.policy.obs_to_tensor(obs)[0])[1].T

    def _split_off_bonus(
        self, rewards: Array, infos: list[dict], step: int, curiosity: Curiosity | None
    ) -> Array:
        """The task's part of `rewards`, with whatever further wrappers added."""
        bonus = self.bonus_rollout
        bonus.weight = curiosity.last_step.weight if curiosity and curiosity.last_step else 0.0
        if not bonus.weight:
            return rewards
        intrinsic = np.array([info.get("intrinsic_reward", 0.0) for info in infos])
        bonus.rewards[step] = intrinsic / bonus.weight
        if (normalizer := self._vec_normalize_env) is not None and normalizer.norm_reward:
            intrinsic = normalizer.normalize_reward(intrinsic)
            bonus.weight /= float(np.sqrt(normalizer.ret_rms.var + normalizer.epsilon))
        return rewards - intrinsic.astype(rewards.dtype)

    def _end_episode(self, info: dict, step: int, env: int) -> float:
        """Gives the discounted value that a time limit cut off."""
        bonus = self.bonus_rollout
        bonus.dones[step, env] = True
        if info.get("terminal_observation") is None or not info.get("TimeLimit.truncated"):
            return 0.0
        value, bonus_value = self._values(info["terminal_observation"])
        bonus.last_values[step, env] = bonus_value[0]
        return self.gamma * value.item()


def _normalized_bonus(env: VecEnv) -> Curiosity | None:
    """The one engine of all envs. A raw bonus, or one for each env, stays in the summed reward."""
    curiosity = find_curiosity(env)
    return (
        curiosity if curiosity and curiosity.n_envs == env.num_envs and curiosity.settings.normalize else None
    )
