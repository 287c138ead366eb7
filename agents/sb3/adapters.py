"""Makes an env fit for SB3, which takes fewer spaces than the wrappers do."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.env_util import is_wrapped, unwrap_wrapper
from stable_baselines3.common.monitor import Monitor

from ...curiosity import Curiosity, CuriosityWrapper
from ...curiosity.encoding.features import leaves


def adapt(env: gym.Env) -> gym.Env:
    """`env` without its text, flattened if SB3 cannot read it, and logging the task's own return."""
    if isinstance(env, CuriosityWrapper) and not is_wrapped(env, Monitor):
        env.env = Monitor(env.env)  # in place, so that `evaluate_policy` on this env finds it too
    space, actions = env.observation_space, env.action_space
    if isinstance(space, spaces.Dict):
        numeric = [key for key in space if any(leaves(space[key]))]
        if len(numeric) < len(space):
            env = gym.wrappers.FilterObservation(env, numeric)
    if not _readable(env.observation_space):
        env = gym.wrappers.FlattenObservation(env)
    if isinstance(actions, spaces.Discrete | spaces.MultiDiscrete) and np.any(actions.start):
        from_zero = deepcopy(actions)
        from_zero.start = 0 * actions.start
        env = gym.wrappers.TransformAction(env, lambda index: index + actions.start, from_zero)
    curious: Any = unwrap_wrapper(env, CuriosityWrapper)
    return TaskMonitor(env, curious.curiosity) if curious and not is_wrapped(curious.env, Monitor) else env


def _readable(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Dict):
        return all(_readable(part) and not isinstance(part, spaces.Dict) for part in space.values())
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.ndim(space.start) <= 1 and not np.any(space.start)
    return bool(space.shape)


class TaskMonitor(Monitor):
    """A `Monitor` outside a `CuriosityWrapper` that reports the task's return, whatever lies between them."""

    def __init__(self, env: gym.Env, curiosity: Curiosity) -> None:
        super().__init__(env)
        self._engine = curiosity

    def step(self, action: Any) -> Any:
        *outcome, info = super().step(action)
        if outcome[2] or outcome[3]:
            info["episode"]["r"] = self._engine.task_return(0)
        return *outcome, info
