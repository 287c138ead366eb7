import math
from collections import Counter
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env as check_gymnasium
from stable_baselines3.common.env_checker import check_env as check_sb3

from curiogym.envs import DeepSeaEnv


def play(env, actions):
    env.reset()
    return [env.step(action) for action in actions]


def test_both_checkers_pass():
    env = gym.make("curiogym/DeepSea-v0", size=4)
    check_gymnasium(env.unwrapped)
    check_sb3(gym.wrappers.FlattenObservation(env))


@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_returns_of_all_action_sequences(size):
    env, found = DeepSeaEnv(size=size), Counter()
    for actions in product((0, 1), repeat=size):
        _, rewards, terminated, truncated, infos = zip(*play(env, actions), strict=True)
        assert terminated == (False,) * (size - 1) + (True,)
        assert not any(truncated)
        found[round(sum(rewards), 9), infos[-1]["is_success"]] += 1
    failures = {(round(-0.01 * rights / size, 9), False): math.comb(size, rights) for rights in range(size)}
    assert found == failures | {(0.99, True): 1}


def test_the_diver_sinks_and_stays_inside_the_left_edge():
    env = DeepSeaEnv(size=5)
    # NumPy's first draws from RandomState(42).binomial(1, 0.5), which is how bsuite maps actions.
    assert env.right[:2].tolist() == [[0, 1, 1, 1, 0], [0, 0, 1, 1, 1]]
    actions = [1, 0, env.right[2, 1], 1 - env.right[3, 2], 0]
    cells = [np.argwhere(step[0]).tolist() for step in play(env, actions)]
    assert cells == [[[1, 0]], [[2, 1]], [[3, 2]], [[4, 1]], []]


def test_only_the_mapping_seed_changes_the_way_down():
    env, other = DeepSeaEnv(size=20), DeepSeaEnv(size=20, mapping_seed=1)
    best = env.right.diagonal().copy()
    env.reset(seed=5)
    assert [play(each, best)[-1][4]["is_success"] for each in (env, other)] == [True, False]


def test_misuse_is_named():
    with pytest.raises(ValueError, match="size must be"):
        DeepSeaEnv(size=0)
    with pytest.raises(ValueError, match="action must lie in"):
        play(DeepSeaEnv(), [2])
    with pytest.raises(gym.error.ResetNeeded):
        play(DeepSeaEnv(size=2), [0, 0, 0])
