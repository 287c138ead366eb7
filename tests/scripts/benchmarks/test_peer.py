"""The peer is given a correct integration."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv

from curiogym.scripts.benchmarks.peer import PEERS, Peer, PeerCallback

pytest.importorskip("rllte.xplore.reward")


class Counter(gym.Env):
    observation_space = spaces.Box(0, 99, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length):
        self.length, self.total = length, 0

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t, self.total = self.t + 1, self.total + 1
        return np.full(1, self.t, np.float32), 5.0, self.t == self.length, False, {}


def paying_next_obs(env):
    """A callback whose peer pays the next observation, so that rewards show what it was given."""
    callback = PeerCallback("rnd", weight=2, task_weight=0, period=4)
    callback.peer = Peer("rnd", env.observation_space, env.action_space, env.num_envs)
    callback.peer.reward.compute = lambda samples: samples["next_observations"][..., 0]
    return callback


def test_true_next_observations_are_paid_before_gae():
    env = DummyVecEnv([lambda: Counter(2), lambda: Counter(4)])
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=8, gamma=1, gae_lambda=1)
    model.train = lambda: None
    model.learn(8, callback=paying_next_obs(env))
    np.testing.assert_allclose(model.rollout_buffer.returns.T, [[6, 4, 6, 4], [20, 18, 14, 8]], atol=1e-5)
    assert env.get_attr("total") == [4, 4]


def test_off_policy_rewards_are_paid_in_their_own_rows():
    env = DummyVecEnv([lambda: Counter(3)])
    model = DQN("MlpPolicy", env, buffer_size=6, train_freq=1).learn(8, callback=paying_next_obs(env))
    buffer = model.replay_buffer
    np.testing.assert_array_equal(buffer.rewards, 2 * buffer.next_observations[..., 0])


def test_off_policy_bonuses_are_standardised_over_more_than_one_period():
    env = DummyVecEnv([lambda: Counter(99)])
    callback = paying_next_obs(env)
    callback.standardize = True
    buffer = DQN("MlpPolicy", env, buffer_size=8, train_freq=1).learn(8, callback=callback).replay_buffer
    np.testing.assert_allclose(buffer.rewards[4:, 0], 2 * stats.zscore(np.arange(1, 9))[4:], atol=1e-5)


@pytest.mark.parametrize("mask", [False, True])
def test_behind_the_mask_the_peer_sees_the_position_but_no_static(mask):
    env, callback = (
        make_vec_env("curiogym/Maze-v0", 16, 0, env_kwargs={"tv": "static"}),
        PeerCallback("rnd", mask=mask),
    )
    model, seen = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0), []
    model.learn(0, callback=callback)
    callback.peer.reward.compute = lambda samples: seen.append(samples) or samples["rewards"]
    model.learn(2048, callback=callback)
    assert (seen[0]["next_observations"].std((0, 1)) > 0.01).tolist() == [True] * 2 + [not mask] * 8


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Box(0, 255, (36, 40, 3), np.uint8), spaces.Discrete(3)),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.Box(-1, 1, (3,))),
    ],
)
def test_every_peer_runs(name, observations, actions):
    peer = Peer(name, observations, actions, 1)
    for _ in range(8):
        obs, action, next_obs = (space.sample()[None] for space in (observations, actions, observations))
        peer.record(obs, action, next_obs, np.array([False]), [{}])
    assert torch.equal(peer.steps[-1][0].sum(), torch.tensor(obs).float().sum())  # raw, not pooled
    bonus = peer.compute()
    assert bonus.shape == (8, 1)
    assert np.isfinite(bonus).all()
    assert bonus.std() > 0
