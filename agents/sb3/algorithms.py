"""SB3 agents with defaults that explore well."""

import math
from functools import cache
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3 import TD3, HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from ...curiosity import find_curiosity
from ...curiosity.common.names import look_up
from ...curiosity.wrappers.stack import check_above
from .. import replay
from ..policy import PlaceFeatures
from .adapters import adapt
from .mixins import AnyImageLayout, EvalModeOutsideTraining, NoiseForAnyEnvs, RolloutsOnly
from .networks import choose_network
from .ppo import ControllableDirections, CorrelatedExploration, ValueNormalization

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
_RESCORING: dict[type, type] = {
    ReplayBuffer: replay.RescoringReplayBuffer,
    DictReplayBuffer: replay.RescoringDictReplayBuffer,
    NStepReplayBuffer: replay.RescoringNStepReplayBuffer,
    HerReplayBuffer: replay.CuriousHerReplayBuffer,
}


def algorithm_class(algorithm: str, stock_policy: bool = False) -> type[BaseAlgorithm]:
    """The class that `make_agent` builds for this name, whose `load` reads a saved agent."""
    path, defaults = _entry(algorithm)
    base = resolve_name(path)
    if issubclass(base, OffPolicyAlgorithm):
        return _subclass(base, NoiseForAnyEnvs)
    if stock_policy:
        return _subclass(base)
    additions = (
        (ValueNormalization, ControllableDirections, CorrelatedExploration) if defaults is _PPO else ()
    )
    return _subclass(base, *additions, RolloutsOnly)


@cache
def _subclass(base: type[BaseAlgorithm], *mixins: type) -> type[BaseAlgorithm]:
    return type(base.__name__, (EvalModeOutsideTraining, AnyImageLayout, *mixins, base), {})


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
    check_above(env)
    if not isinstance(env, VecEnv):
        env = adapt(gym.make(env) if isinstance(env, str) else env)
    n_envs = env.num_envs if isinstance(env, VecEnv) else 1
    off_policy = issubclass(cls, OffPolicyAlgorithm)
    policy, policy_kwargs = choose_network(env.observation_space, stock_policy, off_policy)
    if "MlpLstmPolicy" in cls.policy_aliases:
        policy = policy.replace("Policy", "LstmPolicy")
    if overrides.get("policy", policy) not in (policy, cls.policy_aliases[policy]):
        policy_kwargs = {}
    place_cells = policy_kwargs.get("features_extractor_class") is PlaceFeatures
    needs_more_entropy = place_cells or policy.startswith("Cnn")
    if defaults is _PPO and needs_more_entropy and not isinstance(env.action_space, spaces.Box):
        defaults = defaults | {"ent_coef": 0.04}  # or it commits to the first branch that is found
    arguments = {"policy": policy, **_for_envs(defaults, n_envs), **overrides}
    given = overrides.get("policy_kwargs") or {}
    arguments["policy_kwargs"] = ({} if "features_extractor_class" in given else policy_kwargs) | given
    if off_policy:
        _choose_buffer(arguments, env, rescore)
    elif "batch_size" in defaults and "batch_size" not in overrides:
        arguments["batch_size"] = min(arguments["batch_size"], arguments["n_steps"] * n_envs)
    if issubclass(cls, TD3) and isinstance(env.action_space, spaces.Box):
        calm = np.zeros(env.action_space.shape)
        arguments.setdefault("action_noise", OrnsteinUhlenbeckActionNoise(calm, calm + 0.5, dt=0.1))
    if issubclass(cls, ValueNormalization) and "optimizer_class" not in given:
        arguments["policy_kwargs"].setdefault("optimizer_kwargs", {"eps": 1e-5, "fused": True})
    model = cls(env=env, **arguments)
    if isinstance(features := model.policy.features_extractor, PlaceFeatures):
        features.start_blank(model.policy)
    if isinstance(model, ValueNormalization):
        nn.init.zeros_(model.policy.value_net.weight)  # random values would drown small returns
    model.policy.set_training_mode(False)
    return model


def _for_envs(defaults: dict[str, Any], n_envs: int) -> dict[str, Any]:
    """Keeps the learning per env step about the same for any number of envs."""
    if "gradient_steps" in defaults:
        return defaults | {"gradient_steps": defaults["gradient_steps"] * n_envs}
    batch_size = defaults.get("batch_size", 1)
    whole_batches = batch_size // math.gcd(batch_size, n_envs)
    n_steps = defaults["n_steps"] * max(16 / n_envs, 0.25)
    return defaults | {"n_steps": math.ceil(n_steps / whole_batches) * whole_batches}


def _choose_buffer(arguments: dict[str, Any], env: VecEnv | gym.Env, rescore: bool) -> None:
    """Replaces SB3's buffer by ours for rescoring, and always for HER, which would drop the bonus."""
    n_steps, is_dict = arguments.get("n_steps", 1), isinstance(env.observation_space, spaces.Dict)
    default = DictReplayBuffer if is_dict else NStepReplayBuffer if n_steps > 1 else ReplayBuffer
    buffer = arguments.get("replay_buffer_class") or default
    keywords = dict(arguments.get("replay_buffer_kwargs") or {})
    if issubclass(buffer, NStepReplayBuffer):  # SB3 tells these to no buffer but its own choice
        keywords = {key: arguments[key] for key in ("n_steps", "gamma") if key in arguments} | keywords
        arguments.pop("n_steps", None)
    elif n_steps > 1:
        raise ValueError(f"{buffer.__name__} has no n-step returns; leave out n_steps={n_steps}")
    if find_curiosity(env) and (rescore or buffer is HerReplayBuffer):
        buffer, keywords = _RESCORING.get(buffer, buffer), {"rescore": rescore} | keywords
        if not issubclass(buffer, replay.RescoringReplayBuffer):
            raise ValueError(f"rescore=True needs {buffer.__name__} to subclass RescoringReplayBuffer")
    arguments.update(replay_buffer_class=buffer, replay_buffer_kwargs=keywords)
