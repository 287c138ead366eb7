"""Each episode here takes 3 steps that pay 2, and a bonus of 1."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
from scripted import RAW, Const, Counter, vec
from stable_baselines3 import A2C
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from curiogym.agents import make_agent
from curiogym.curiosity import CuriosityWrapper, VecCuriosity


def single(length=3):
    return CuriosityWrapper(Counter(length, reward=2.0), bonus=Const, **RAW)


def vector():
    return VecCuriosity(vec(Counter(reward=2.0)), bonus=Const, **RAW)


class CopiesInfo(gym.Wrapper):
    def step(self, action):
        *outcome, info = self.env.step(action)
        return *outcome, {**info}


STACKS = {
    "bare": single,
    "Monitor outside": lambda: Monitor(single()),
    "RecordEpisodeStatistics outside": lambda: RecordEpisodeStatistics(single()),
    "TimeLimit outside": lambda: TimeLimit(single(99), 3),
    "VecMonitor over single wrappers": lambda: VecMonitor(vec(single())),
    "bare vector": vector,
    "VecMonitor outside": lambda: VecMonitor(VecNormalize(vector())),
}


def logged(model):
    return [episode["r"] for episode in model.learn(10).ep_info_buffer][:3]


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize("stack", STACKS)
def test_a_stock_learner_logs_the_tasks_return_and_learns_from_the_bonus_too(stack):
    assert logged(model := A2C("MlpPolicy", STACKS[stack](), n_steps=2)) == [6] * 3
    assert stack == "VecMonitor outside" or 3 in model.rollout_buffer.rewards


def test_make_agent_logs_it_whatever_lies_outside():
    assert logged(make_agent("a2c", TimeLimit(CopiesInfo(single(99)), 3), n_steps=2)) == [6] * 3


@pytest.mark.parametrize("build", [single, vector, STACKS["Monitor outside"]])
def test_evaluate_policy_gives_the_tasks_return(build):
    assert evaluate_policy(make_agent("a2c", env := build()), env, n_eval_episodes=2) == (6, 0)


@pytest.mark.parametrize("frozen", [(0, 1, 1), (1, 0, 0), (0, 1, 0), (1, 0, 1)])
def test_freezing_and_thawing_within_an_episode_keeps_its_return(frozen):
    (env := single()).reset()
    for env.curiosity.frozen in frozen:
        info = env.step(0)[-1]
    assert info["episode_task_reward"] == 6


@pytest.mark.parametrize("clip", [ClipRewardEnv, lambda env: TransformReward(env, np.sign)])
def test_clipping_the_bonus_to_its_sign_is_refused(clip):
    for env in clip(single()), vec(clip(single())):
        with pytest.raises(ValueError, match="would erase the size of the bonus"):
            make_agent("a2c", env)
    make_agent("a2c", TransformReward(CuriosityWrapper(clip(Counter())), lambda reward: 10 * reward))
