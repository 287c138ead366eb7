"""The tuned settings of RL Baselines3 Zoo 2.9.2, for SB3's own algorithms with no bonus."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from ...agents.runs.literals import resolve

# Under a part of the env's id. The zoo tuned on Hopper-v4, Walker2d-v4 and FetchReach-v1.
TUNED: dict[str, dict[str, Any]] = {
    "LunarLander": {
        "algorithm": "PPO", "n_envs": 16, "n_steps": 1024, "batch_size": 64, "gae_lambda": 0.98,
        "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01,
    },
    "Hopper": {
        "algorithm": "PPO", "n_envs": 1, "normalize": True, "n_steps": 512, "batch_size": 32, "gamma": 0.999,
        "learning_rate": 9.80828e-05, "ent_coef": 0.00229519, "clip_range": 0.2, "n_epochs": 5,
        "gae_lambda": 0.99, "max_grad_norm": 0.7, "vf_coef": 0.835671,
        "policy_kwargs": {
            "log_std_init": -2, "ortho_init": False, "activation_fn": "torch.nn:ReLU",
            "net_arch": {"pi": [256, 256], "vf": [256, 256]},
        },
    },
    "Walker2d": {
        "algorithm": "PPO", "n_envs": 1, "normalize": True, "n_steps": 512, "batch_size": 32, "gamma": 0.99,
        "learning_rate": 5.05041e-05, "ent_coef": 0.000585045, "clip_range": 0.1, "n_epochs": 20,
        "gae_lambda": 0.95, "max_grad_norm": 1, "vf_coef": 0.871923,
    },
    "FetchReach": {
        "algorithm": "SAC", "n_envs": 1, "normalize": True, "policy": "MultiInputPolicy",
        "buffer_size": 1_000_000, "ent_coef": "auto", "batch_size": 256, "gamma": 0.95,
        "learning_rate": 0.001, "learning_starts": 1000,
        "replay_buffer_class": "stable_baselines3:HerReplayBuffer",
        "replay_buffer_kwargs": {"goal_selection_strategy": "future", "n_sampled_goal": 4},
        "policy_kwargs": {"net_arch": [64, 64]},
    },
    "Pong": {
        "algorithm": "PPO", "n_envs": 8, "policy": "CnnPolicy", "n_steps": 128, "n_epochs": 4,
        "learning_rate": "stable_baselines3.common.utils:LinearSchedule(2.5e-4, 0, 1)",
        "clip_range": "stable_baselines3.common.utils:LinearSchedule(0.1, 0, 1)",
        "batch_size": 256, "vf_coef": 0.5, "ent_coef": 0.01,
    },
}  # fmt: skip


def make_zoo_agent(env: VecEnv, algorithm: str, normalize: bool = False, **settings: Any) -> BaseAlgorithm:
    """As in the zoo, `normalize` covers observations and rewards, with the agent's own discount."""
    if normalize:
        env = VecNormalize(env, gamma=settings["gamma"])
    return resolve(f"stable_baselines3:{algorithm}")(env=env, **settings)
