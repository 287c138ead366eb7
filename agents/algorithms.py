"""SB3 agents with defaults that explore well."""

from typing import Any

from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from .policy import FourierFeatures

ALGORITHMS: dict[str, tuple[type[BaseAlgorithm], dict[str, Any]]] = {
    "ppo": (PPO, dict(n_steps=128, batch_size=256, n_epochs=4, learning_rate=1e-3, ent_coef=0.01)),
    "a2c": (A2C, {}),
    "dqn": (DQN, {}),
    "sac": (SAC, {}),
    "td3": (TD3, {}),
}


def make_agent(algorithm: str, env: VecEnv, stock_policy: bool = False, **overrides: Any) -> BaseAlgorithm:
    """A real SB3 model. `overrides` are its constructor's arguments, and win over the defaults."""
    cls, defaults = ALGORITHMS[algorithm]
    space = env.observation_space
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    if is_image_space(space) and sorted(space.shape or ())[1] >= 36:
        policy = "CnnPolicy"
    elif isinstance(space, spaces.Box) and not stock_policy and len(space.low.flat) <= 32:
        defaults = defaults | {"policy_kwargs": {"features_extractor_class": FourierFeatures}}
    return cls(**{"policy": policy, "env": env, **defaults, **overrides})
