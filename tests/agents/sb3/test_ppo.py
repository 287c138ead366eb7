from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scripted import Counter, Reached, Sampler
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from support import ACTION_KINDS, VECTOR, image

from curiogym.agents import make_agent
from curiogym.agents.sb3.critics import BonusRollout
from curiogym.curiosity import VecCuriosity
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


@pytest.mark.parametrize(
    ("observations", "kind", "settings"),
    [
        *((VECTOR, kind, {}) for kind in ACTION_KINDS),
        (VECTOR, "Box", {"use_sde": True}),
        (VECTOR, "Discrete", {"clip_range_vf": 0.01, "policy_kwargs": {"share_features_extractor": False}}),
        (VECTOR, "Discrete", {"policy_kwargs": {"net_arch": {"pi": [5], "vf": [4, 3, 2]}}}),
        (image(36, 36, 1), "Discrete", {}),
    ],
)
def test_without_a_bonus_the_update_is_sb3s(observations, kind, settings):
    """Whole batches and plain gradient steps leave only rounding between the two."""
    env = make_vec_env(
        lambda: gym.wrappers.TransformReward(Sampler(observations, ACTION_KINDS[kind]), lambda _: 1), 2
    )
    keywords = {"optimizer_class": torch.optim.SGD} | settings.get("policy_kwargs", {})
    settings = settings | {"policy_kwargs": keywords, "learning_rate": 0.3, "clip_range": 0.02}
    ours = make_agent("ppo", env, seed=0, n_steps=16, normalize_advantage=False, **settings)
    _, callback = ours._setup_learn(32)
    ours.collect_rollouts(ours.env, callback, ours.rollout_buffer, 16)
    theirs, policy = object.__new__(type(ours)), ours.policy
    if ours.use_sde:
        with torch.no_grad():
            policy.reset_noise(2)  # tensors with gradients cannot be copied
    vars(theirs).update(vars(ours), policy=deepcopy(policy), rollout_buffer=deepcopy(ours.rollout_buffer))
    theirs.rollout_buffer_class = None  # which makes it use SB3's loop
    before, logged = deepcopy(ours.policy.action_net.weight), []
    for model in ours, theirs:
        model.train()
        logged.append(dict(model.logger.name_to_value))
    assert (ours.policy.action_net.weight - before).abs().max() > 1e-3
    torch.testing.assert_close(ours.policy.state_dict(), theirs.policy.state_dict(), atol=1e-4, rtol=1e-3)
    assert logged[0] == pytest.approx(logged[1], abs=1e-3)


def test_the_bonuss_advantages_by_hand():
    """Env 0 terminates in the middle step, and a time limit ends env 1 there, in a state worth 8."""
    rollout = BonusRollout(3, 2)
    rollout.rewards[:], rollout.values[:] = [[1], [2], [3]], [[2], [4], [6], [8]]
    rollout.dones[1], rollout.last_values[1, 1] = True, 8
    assert rollout.advantages(0.5, 0.5).tolist() == [[1 - 2 / 4, 1 + 2 / 4], [-2, 2], [1, 1]]


@pytest.mark.parametrize("outside", [lambda env: env, partial(VecNormalize, clip_reward=np.inf)])
def test_the_bonus_reaches_the_advantages_and_not_the_tasks_critic(outside):
    env = outside(VecCuriosity(make_vec_env(partial(Counter, 8), 4), bonus=Reached, warmup=0))
    model = make_agent("ppo", env, seed=0, n_steps=64).learn(512)
    assert abs(model.rollout_buffer.returns).max() < 1e-5 * abs(model.rollout_buffer.advantages).max()
    assert model.bonus_rollout.rewards.std() == pytest.approx(1, abs=0.05)


class Line(Counter):
    observation_space = spaces.Box(0, 20, (1,))

    def observe(self):
        self.cell = self.cell if self.t else 0
        return np.float32([self.cell])

    def step(self, action):
        self.cell = min(max(self.cell + 2 * action - 1, 0), 20)
        return super().step(action)


def test_correlated_actions_keep_their_shares_and_have_the_stored_probabilities():
    model = make_agent(
        "ppo", make_vec_env(partial(Line, 50), 32), seed=0, learning_rate=0, n_steps=256, n_epochs=1
    )
    model.policy.action_net.bias.data[:] = torch.tensor([0.6, 0.4]).log()
    buffer = model.learn(16_384).rollout_buffer
    left, stored, at_wall = (
        buffer.actions[..., 0] == 0,
        np.exp(buffer.log_probs),
        buffer.observations[..., 0] == 0,
    )
    assert left.mean() == pytest.approx(0.6, abs=0.03)
    assert (left[1:] == left[:-1]).mean() == pytest.approx(0.5 + 0.5 * (0.6**2 + 0.4**2), abs=0.02)
    assert left[at_wall].mean() == pytest.approx(np.where(left, stored, 1 - stored)[at_wall].mean(), abs=0.03)
    assert left[at_wall].mean() > 0.7
    assert model.logger.name_to_value["train/approx_kl"] < 1e-6


@pytest.mark.parametrize(("actions", "episode_steps"), [(2, 1), (10_000, 50)])
def test_a_task_with_nothing_to_put_place_cells_on_trains(actions, episode_steps):
    env = make_vec_env(partial(Sampler, VECTOR, spaces.Discrete(actions), episode_steps), 16)
    assert not make_agent("ppo", env, seed=0, n_epochs=1).learn(2048).policy.watching
