from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.env_util import make_vec_env

from curiogym.agents import make_agent
from curiogym.agents.sb3.ppo import KEEP_PROBABILITY, CorrelatedActionNoise
from curiogym.scripts.benchmarks.suites import ScaledReward

STATES = torch.tensor([[0.0, 0, 0, 0], [0, 0, 0.15, 1], [1, -1, -0.1, 0]])


def trained(scale, **settings):
    env = ScaledReward(gym.make("CartPole-v1"), scale)
    return make_agent("ppo", env, seed=0, n_steps=256, **settings).learn(768)


@torch.no_grad()
def values(model):
    return model.policy.eval().predict_values(STATES).numpy()


@pytest.mark.parametrize("stock_policy", [False, True])
def test_the_critic_learns_alike_in_any_units_and_sb3s_does_not(stock_policy):
    small, large = (values(trained(scale, stock_policy=stock_policy)) / scale for scale in (2**-10, 2**10))
    assert np.allclose(small, large, rtol=0.02) != stock_policy
    assert stock_policy or large.min() > 0.05


def test_sb3s_own_class_loads_the_agent(tmp_path):
    model = trained(1)
    model.save(tmp_path / "agent")
    assert isinstance(model, PPO)
    np.testing.assert_array_equal(values(PPO.load(tmp_path / "agent")), values(model))


def test_correlated_noise_keeps_the_probabilities_and_repeats_actions():
    chances = torch.tensor([0.6, 0.3, 0.1])
    choice = CategoricalDistribution(3).proba_distribution(chances.log().expand(20_000, 3))
    hook, policy = (
        CorrelatedActionNoise(),
        SimpleNamespace(action_dist=choice, features_extractor=SimpleNamespace(collecting=True)),
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        (first, _, _), (second, _, log_chance) = (hook(policy, (), (None, None, None)) for _ in range(2))
    torch.testing.assert_close(second.bincount() / len(second), chances, atol=0.015, rtol=0)
    torch.testing.assert_close(log_chance, chances.log()[second])
    repeats = KEEP_PROBABILITY + (1 - KEEP_PROBABILITY) * chances.square().sum().item()
    assert (first == second).float().mean().item() == pytest.approx(repeats, abs=0.015)


@pytest.mark.parametrize(("env_id", "held"), [("MountainCar-v0", True), ("FrozenLake-v1", False)])
def test_noise_is_held_only_where_states_move_smoothly(env_id, held):
    model = make_agent("ppo", make_vec_env(env_id, 16), seed=0, learning_rate=0, n_epochs=1).learn(4096)
    actions = model.rollout_buffer.actions.reshape(16, -1)
    repeats = KEEP_PROBABILITY * held + (1 - KEEP_PROBABILITY * held) / model.action_space.n
    assert np.mean(actions[:, 1:] == actions[:, :-1]) == pytest.approx(repeats, abs=0.04)
    assert not model.policy._forward_hooks


@pytest.mark.parametrize(("actions", "episode_steps"), [(2, 1), (10_000, 50)])
def test_a_task_with_nothing_to_put_place_cells_on_trains(actions, episode_steps):
    class Lottery(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(actions)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.step(0)[0], {}

        def step(self, action):
            return self.np_random.random(3, np.float32), 0.0, False, False, {}

    env = make_vec_env(lambda: gym.wrappers.TimeLimit(Lottery(), episode_steps), 16)
    features = make_agent("ppo", env, seed=0, n_epochs=1).learn(2048).policy.features_extractor
    assert not features.watching
    assert features.gain == 0
