"""The bonus must not change what an agent wants."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scripted import Counter, Reached
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import curiogym.envs  # noqa: F401
from curiogym.agents import make_agent
from curiogym.curiosity import VecCuriosity
from curiogym.scripts.benchmarks.suites import ScaledReward


class Bridge(gym.Env):
    """Walk along 8 cells, or jump off. The far end pays `goal`, and ends the episode if it does."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(3)

    def __init__(self, goal):
        self.goal = goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.age = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.cell, self.age = min(max(self.cell + (-1, 1, 0)[action], 0), 7), self.age + 1
        reward = self.goal * (self.cell == 7)
        return (
            np.float32([self.cell / 7, action == 2]),
            reward,
            bool(action == 2 or reward),
            self.age == 100,
            {},
        )


@pytest.mark.slow
@pytest.mark.parametrize("bonus", ["cdrm", "e3b"])
@pytest.mark.parametrize(
    "learner", [partial(make_agent, "ppo"), partial(PPO, "MlpPolicy", n_steps=64, n_epochs=4)]
)
def test_a_curious_agent_outlives_a_random_one_and_finishes_at_a_goal(learner, bonus):
    """A random agent lives for 3 steps."""
    idle, paid = (
        learner(VecCuriosity(make_vec_env(partial(Bridge, goal), 16), bonus=bonus), seed=0).learn(16_384)
        for goal in (0.0, 1.0)
    )
    assert np.mean([episode["l"] for episode in idle.ep_info_buffer]) > 6
    assert np.mean([episode["r"] for episode in paid.ep_info_buffer]) > 0.8


@pytest.mark.slow
def test_the_room_is_solved_in_any_unit():
    for scale in 1e-4, 1e4:
        env = VecCuriosity(
            make_vec_env("curiogym/Room-v0", 16, wrapper_class=partial(ScaledReward, scale=scale))
        )
        assert np.mean(make_agent("ppo", env, seed=0).learn(40_960).ep_success_buffer) > 0.8


@pytest.mark.parametrize("algorithm", ["dqn", "a2c"])
def test_learners_with_one_critic_see_the_same_rewards_in_any_unit(algorithm):
    seen = []
    for unit in 2**-13, 2**13:
        env = VecCuriosity(make_vec_env(partial(Counter, 5, unit, terminates=True), 4), bonus=Reached)
        model = make_agent(algorithm, env, seed=0).learn(512)
        seen.append(
            model.replay_buffer.sample(64).rewards if algorithm == "dqn" else model.rollout_buffer.rewards
        )
    assert np.allclose(*seen)
    assert np.median(seen[0]) == pytest.approx(1, abs=0.02)
