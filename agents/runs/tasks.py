"""Builds the envs of a run from its settings."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv

from ...envs import NoisyTV
from ..sb3.adapters import adapt
from .literals import build
from .settings import RunSettings, check_keywords

MINIGRID_PREFIXES = ("MiniGrid-", "BabyAI-")
MINIGRID_LARGEST_CODE = 10
WORDS_FOR_FALSE = ("false", "f", "no", "n", "off", "none", "0", "disabled")
SUCCESS_KEYS = ("is_success", "success")  # SB3's and Meta-World's


class MiniGridView(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Keeps only MiniGrid's view, and reports `is_success`.

    The view holds category codes. Their true bounds stop SB3 from dividing them by 255, as if pixels.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        view = env.observation_space["image"]  # type: ignore[index]
        self.observation_space = gym.spaces.Box(0, MINIGRID_LARGEST_CODE, view.shape, np.uint8)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        return observation["image"], info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        success = terminated and float(reward) > 0
        return observation["image"], reward, terminated, truncated, {**info, "is_success": success}


def import_env(env_id: str) -> gym.envs.registration.EnvSpec | None:
    """Imports whatever registers this id, and returns its spec if the id is complete."""
    module, _, name = env_id.rpartition(":")
    if module or name.startswith(MINIGRID_PREFIXES):
        importlib.import_module(module or "minigrid")
    return gym.registry.get(name)


def _env_creator(env_id: str) -> Callable[..., Any]:
    entry = getattr(import_env(env_id), "entry_point", gym.make)
    return gym.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry


def check_text(settings: RunSettings) -> None:
    """Refuses text where the env or the algorithm expects a number, or would take `no` for true."""
    env, agent = _env_creator(settings.env), settings.agent_class()
    for function, given in (env, settings.env_kwargs), (agent, settings.agent_kwargs()):
        for name, parameter in inspect.signature(function).parameters.items():
            if isinstance(value := given.get(name), str):
                if isinstance(parameter.default, bool) and value.lower() in WORDS_FOR_FALSE:
                    raise ValueError(f"{name} must be true or false, got the text {value!r}")
                if parameter.annotation in (int, float):
                    raise ValueError(f"{name} must be a number, got the text {value!r}")


def make_env(settings: RunSettings, **env_kwargs: Any) -> gym.Env:
    """One env of the run, without the bonus. `env_kwargs` win over those of the settings."""
    if import_env(settings.env) and settings.env_kwargs:
        own = "max_episode_steps", "disable_env_checker"
        check_keywords(settings.env, settings.env_kwargs, _env_creator(settings.env), *own)
    env = gym.make(settings.env, **settings.env_kwargs | env_kwargs)
    is_minigrid = settings.env.rpartition(":")[2].startswith(MINIGRID_PREFIXES)
    if is_minigrid and not any(name.startswith("minigrid") for name in settings.wrappers):
        env = MiniGridView(env)
    for wrapper in settings.wrappers:
        env = build(wrapper, env)
    if settings.tv is None and settings.tv_kwargs:
        raise ValueError("tv_kwargs needs a tv")
    env = adapt(env)
    return env if settings.tv is None else NoisyTV(env, settings.tv, **settings.tv_kwargs)


def make_envs(settings: RunSettings) -> VecEnv:
    """The run's `n_envs` seeded envs, each in a `Monitor`, without the bonus."""
    return make_vec_env(lambda: make_env(settings), settings.n_envs, settings.seed)


def succeeded(settings: RunSettings, task_return: float, last_info: dict[str, Any]) -> bool | None:
    """Whether an episode succeeded, or None if neither the settings nor the env say."""
    if settings.success_return is not None:
        return task_return >= settings.success_return
    return next((bool(last_info[key]) for key in SUCCESS_KEYS if key in last_info), None)
