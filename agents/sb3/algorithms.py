"""SB3 agents with defaults that explore well."""

import math
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3 import TD3, HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from ...curiosity import find_curiosity
from ...curiosity.common.names import look_up
from .. import replay
from ..policy import PlaceFeatures, StandardFeatures
from .adapters import adapt
from .ppo import ScaleFreeCritic, tuned

# On-policy `n_steps` are for 16 envs and off-policy `gradient_steps` for one: see `_for_envs`.
_PPO = {
    "n_steps": 128,
    "batch_size": 256,
    "n_epochs": 4,
    "learning_rate": 1e-3,
    "ent_coef": 0.01,
    "gamma": 0.98,
}
_REPLAY = {"buffer_size": 200_000, "learning_starts": 1000, "batch_size": 128, "learning_rate": 1e-3}
# The bonus explores, so random actions can soon become rare.
_DQN = _REPLAY | {
    "train_freq": 16,
    "gradient_steps": 4,
    "gamma": 0.98,
    "target_update_interval": 250,
    "exploration_fraction": 0.05,
    "exploration_final_eps": 0.05,
}
_TD3 = _REPLAY | {"train_freq": 32, "gradient_steps": 16, "tau": 0.02}
# gSDE keeps its noise for a whole round, where white noise would average out.
_SAC = _TD3 | {"use_sde": True, "use_sde_at_warmup": True, "ent_coef": "auto_0.1"}

ALGORITHMS: dict[str, tuple[str, dict[str, Any]]] = {
    "ppo": ("stable_baselines3:PPO", _PPO),
    "a2c": ("stable_baselines3:A2C", {"n_steps": 8, "ent_coef": 0.01}),
    "dqn": ("stable_baselines3:DQN", _DQN),
    "sac": ("stable_baselines3:SAC", _SAC),
    "td3": ("stable_baselines3:TD3", _TD3),
    "recurrent_ppo": ("sb3_contrib:RecurrentPPO", _PPO),
    "maskable_ppo": ("sb3_contrib:MaskablePPO", _PPO),
    "qrdqn": ("sb3_contrib:QRDQN", _DQN),
    "tqc": ("sb3_contrib:TQC", _SAC),
}


def algorithm_class(algorithm: str, stock_policy: bool = False) -> type[BaseAlgorithm]:
    """The class that `make_agent` builds for this name, whose `load` reads a saved agent."""
    path, defaults = _entry(algorithm)
    return tuned(resolve_name(path)) if defaults is _PPO and not stock_policy else resolve_name(path)


def _entry(algorithm: str) -> tuple[str, dict[str, Any]]:
    """`"RecurrentPPO"` and `"QR-DQN"` are understood too."""
    keys = {key.replace("_", ""): key for key in ALGORITHMS}
    key = keys.get(str(algorithm).lower().replace("_", "").replace("-", ""), algorithm)
    return look_up("algorithm", key, ALGORITHMS)


def make_agent(
    algorithm: str,
    env: VecEnv | gym.Env | str,
    stock_policy: bool = False,
    rescore: bool = False,
    **overrides: Any,
) -> BaseAlgorithm:
    """A real SB3 model, with defaults that suit a curiosity bonus and the number of envs.

    Args:
        algorithm: A key of `ALGORITHMS`.
        env: With a curiosity wrapper or without one; none is added.
        stock_policy: Whether to leave the policy's inputs, its critic and its noise as SB3 has them.
        rescore: Whether an off-policy learner rescores the bonus when it samples, or keeps it as paid.
        **overrides: The constructor's arguments. They win over the defaults; `policy_kwargs` are merged.
    """
    cls, defaults = algorithm_class(algorithm, stock_policy), _entry(algorithm)[1]
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("SB3 takes no Gymnasium vector env; use VecCuriosity(make_vec_env(env_id, n_envs))")
    if not isinstance(env, VecEnv):
        env = adapt(gym.make(env) if isinstance(env, str) else env)
    n_envs = env.num_envs if isinstance(env, VecEnv) else 1
    off_policy = issubclass(cls, OffPolicyAlgorithm)
    policy, policy_kwargs = _policy(env.observation_space, stock_policy or "policy" in overrides, off_policy)
    if "MlpLstmPolicy" in cls.policy_aliases:
        policy = policy.replace("Policy", "LstmPolicy")
    hasty = policy.startswith("Cnn") or policy_kwargs.get("features_extractor_class") is PlaceFeatures
    if defaults is _PPO and hasty and not isinstance(env.action_space, spaces.Box):
        defaults = defaults | {"ent_coef": 0.04}  # or it commits to the first branch that is found
    arguments = {"policy": policy, **_for_envs(defaults, n_envs), **overrides}
    given = overrides.get("policy_kwargs") or {}
    arguments["policy_kwargs"] = ({} if "features_extractor_class" in given else policy_kwargs) | given
    if off_policy:
        _choose_buffer(arguments, env, n_envs, rescore)
    elif "batch_size" in defaults and "batch_size" not in overrides:
        arguments["batch_size"] = min(arguments["batch_size"], arguments["n_steps"] * n_envs)
    if cls is TD3 and isinstance(env.action_space, spaces.Box):
        calm = np.zeros(env.action_space.shape)
        arguments.setdefault("action_noise", OrnsteinUhlenbeckActionNoise(calm, calm + 0.5, dt=0.1))
    if issubclass(cls, ScaleFreeCritic) and "optimizer_class" not in given:
        arguments["policy_kwargs"].setdefault("optimizer_kwargs", {"eps": 1e-5, "fused": True})
    model = cls(env=env, **arguments)
    if isinstance(features := model.policy.features_extractor, PlaceFeatures):
        features.start_blank(model.policy)
    if isinstance(model, ScaleFreeCritic):
        nn.init.zeros_(model.policy.value_net.weight)  # random values would drown small returns
    return model


def _policy(space: spaces.Space, stock: bool, off_policy: bool) -> tuple[str, dict[str, Any]]:
    standard = {"features_extractor_class": StandardFeatures, "normalize_images": False}
    if isinstance(space, spaces.Dict):
        if any(map(_is_small_image, space.values())):  # SB3's own extractor would fail
            return "MultiInputPolicy", standard
        return "MultiInputPolicy", {}
    if is_image_space(space) and not _is_small_image(space):
        return "CnnPolicy", {}
    if stock or not isinstance(space, spaces.Box):
        return "MlpPolicy", {}
    if off_policy or space.low.size > 32:
        return "MlpPolicy", standard
    # Tanh units saturate while a critic learns returns far from 0.
    return "MlpPolicy", {"features_extractor_class": PlaceFeatures, "activation_fn": nn.ReLU}


def _is_small_image(space: spaces.Space) -> bool:
    """Whether SB3 takes `space` for an image, though its CNN cannot read one so small."""
    return is_image_space(space) and sorted(space.shape or ())[1] < 36


def _for_envs(defaults: dict[str, Any], n_envs: int) -> dict[str, Any]:
    """Keeps the learning per env step about the same for any number of envs."""
    if "gradient_steps" in defaults:
        return defaults | {"gradient_steps": defaults["gradient_steps"] * n_envs}
    batch_size = defaults.get("batch_size", 1)
    whole_batches = batch_size // math.gcd(batch_size, n_envs)
    n_steps = defaults["n_steps"] * max(16 / n_envs, 0.25)
    return defaults | {"n_steps": math.ceil(n_steps / whole_batches) * whole_batches}


def _choose_buffer(arguments: dict[str, Any], env: VecEnv | gym.Env, n_envs: int, rescore: bool) -> None:
    curiosity, given = find_curiosity(env), arguments.get("replay_buffer_class")
    if curiosity is None:
        return
    rescore = rescore and curiosity.n_envs == n_envs
    keywords = dict(arguments.get("replay_buffer_kwargs") or {})
    chosen: type
    if given is HerReplayBuffer:
        chosen, keywords = replay.CuriousHerReplayBuffer, {"rescore": rescore} | keywords
    elif given is not None or not rescore:
        return
    elif isinstance(env.observation_space, spaces.Dict):
        chosen = replay.RescoringDictReplayBuffer
    elif arguments.get("n_steps", 1) > 1:
        chosen = replay.RescoringNStepReplayBuffer
        keywords |= {"n_steps": arguments.pop("n_steps"), "gamma": arguments.get("gamma", 0.99)}
    else:
        chosen = replay.RescoringReplayBuffer
    arguments.update(replay_buffer_class=chosen, replay_buffer_kwargs=keywords)
