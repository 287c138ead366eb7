from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from scripted import RAW, Const, Counter, Goal, Reached, Sampler, Tiring, digest, vec
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from support import image

from curiogym.agents import RescoringReplayBuffer, make_agent
from curiogym.curiosity import CuriosityWrapper, VecCuriosity

ONLY_COLLECT = {"learning_starts": 999, "buffer_size": 40, "train_freq": 1, "seed": 0}


def collect(env, algorithm="dqn", steps=24, **overrides):
    return make_agent(algorithm, env, **ONLY_COLLECT | {"rescore": True} | overrides).learn(steps)


def sample(model, env=None):
    """The feature reached and the reward of 64 samples."""
    samples = model.replay_buffer.sample(64, env)
    reached = samples.next_observations
    reached = reached["observation"] if isinstance(reached, dict) else reached
    return reached[:, -1].numpy(), samples.rewards.numpy().ravel()


@pytest.mark.parametrize(("rescore", "paid"), [(False, 1), (True, 0)])
@pytest.mark.parametrize(
    "wrap", [lambda env, **settings: VecCuriosity(vec(env), **settings), CuriosityWrapper]
)
def test_a_bonus_is_kept_as_paid_or_rescored(wrap, rescore, paid):
    env = wrap(Counter(reward=5), bonus=Const, **RAW)
    model = collect(env, rescore=rescore)
    env.curiosity.bonus.value = 0
    assert (sample(model)[1] == 5 + paid).all()
    assert (model.replay_buffer.rewards[:24] == 6).all()


@pytest.mark.parametrize("above", [lambda venv: venv, partial(VecFrameStack, n_stack=2), VecNormalize])
@pytest.mark.parametrize("make", [Counter, Goal])
def test_each_sample_is_rescored_from_its_own_transition(make, above):
    envs = [make(), make()]
    envs[0].length = 7
    venv = VecCuriosity(vec(*envs), bonus=Reached, task_weight=0, **RAW)
    model = collect(above(venv), steps=60)  # the ring wraps
    venv.curiosity.bonus.value = 10
    reached, rewards = sample(model)
    assert len(set(rewards)) > 4
    assert np.allclose(rewards, 10 * reached, atol=1e-3)


def test_the_episodic_factor_stays_and_the_weight_is_todays():
    venv = VecCuriosity(vec(Counter(), Counter(5)), bonus=Tiring, decay_steps=48, **RAW)
    model = collect(venv)
    venv.curiosity.bonus.value = 6
    reached, rewards = sample(model)
    assert np.allclose(rewards, 6 * 0.5 * reached)


def test_rescored_rewards_go_through_vec_normalize():
    venv = VecNormalize(VecCuriosity(vec(Counter()), bonus=Const, **RAW))
    model = collect(venv)
    assert (model.replay_buffer.rewards[:24] == 1).all()
    venv.curiosity.bonus.value = 0.5
    assert np.allclose(sample(model, venv)[1], 0.5 / np.sqrt(venv.ret_rms.var + venv.epsilon))


def test_the_bonus_sees_the_envs_own_actions_and_channel_order():
    class Sees(Const):
        def score(self, batch):
            return batch.action[:, 0] + self.value * batch.next_obs[:, 1]

    venv = VecCuriosity(vec(Sampler(image(7, 7, 3), spaces.Box(0, 8, (1,)))), bonus=Sees(0), **RAW)
    model = collect(venv, "td3")
    venv.curiosity.bonus.value = 1
    samples = model.replay_buffer.sample(32)
    expected = 4 * (samples.actions[:, 0] + 1) + samples.next_observations[:, 1, 0, 0]
    assert np.allclose(samples.rewards[:, 0], expected, atol=1e-4)


def test_each_of_n_steps_is_rescored():
    venv = VecCuriosity(vec(Counter()), bonus=Reached, **RAW)
    model = collect(venv, n_steps=2, gamma=0.5)
    venv.curiosity.bonus.value = 10
    samples = model.replay_buffer.sample(64)
    pairs = set(zip(samples.observations[:, 0].tolist(), samples.rewards[:, 0].tolist(), strict=True))
    assert pairs == {(0, 10 + 0.5 * 20), (1, 20 + 0.5 * 30), (2, 30)}


def test_sampling_changes_no_state():
    venv = VecCuriosity(vec(Counter(9)), warmup=0, update_every=8, seed=0)
    model = collect(venv)
    before = digest(venv.curiosity)
    assert sample(model)[1].any()
    assert digest(venv.curiosity) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("rescore", "value"), [(False, 1), (True, 10)])
def test_every_relabelled_sample_carries_the_bonus(rescore, value, normalize):
    venv = VecCuriosity(vec(Goal(), Goal()), bonus=Reached, task_weight=0.5, **RAW)
    normalizer = VecNormalize(venv, norm_obs=False, clip_reward=1e9) if normalize else None
    model = collect(normalizer or venv, replay_buffer_class=HerReplayBuffer, rescore=rescore)
    venv.curiosity.bonus.value = 10
    samples = model.replay_buffer.sample(64, normalizer)
    reached, goals = (samples.next_observations[key].numpy() for key in ("achieved_goal", "desired_goal"))
    expected = value * reached - 0.5 * (reached != goals)
    assert 0.7 < (goals != 99).mean() < 0.9
    assert np.allclose(samples.rewards, normalizer.normalize_reward(expected) if normalize else expected)


def test_sb3s_own_her_buffer_draws_a_warning():
    venv = VecCuriosity(vec(Goal()), bonus=Const, **RAW)
    model = DQN("MultiInputPolicy", venv, replay_buffer_class=HerReplayBuffer, **ONLY_COLLECT).learn(8)
    with pytest.warns(UserWarning, match="use curiogym.agents.CuriousHerReplayBuffer"):
        model.replay_buffer.sample(8)


@pytest.mark.parametrize("buffer", [None, HerReplayBuffer])
def test_a_loaded_model_and_buffer_use_the_live_bonus_and_no_copy(buffer, tmp_path):
    old, new = (VecCuriosity(vec(Goal()), bonus=Const(value), task_weight=0, **RAW) for value in (1, 7))
    model = collect(old, replay_buffer_class=buffer)
    old.curiosity.bonus.unpicklable = (row for row in ())
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = DQN.load(tmp_path / "model", new)
    loaded.load_replay_buffer(tmp_path / "buffer")
    loaded.learn(1)
    assert (sample(loaded)[1] == 7).all()


def test_a_bonus_for_each_env_is_stored_or_refused():
    venv = vec(*(CuriosityWrapper(Counter(), bonus=Const, **RAW) for _ in range(2)))
    assert (sample(collect(venv, rescore=False))[1] == 1).all()
    with pytest.raises(ValueError, match="wrap the VecEnv in VecCuriosity"):
        collect(venv)


def test_without_a_bonus_it_is_a_plain_buffer():
    assert (sample(collect(Counter(reward=2), replay_buffer_class=RescoringReplayBuffer))[1] == 2).all()


def test_reweighting_gives_old_bonuses_the_latest_weight_in_the_tasks_scale():
    env = VecCuriosity(vec(Counter(reward=-4.0)), bonus=Const, normalize=False, warmup=0, decay_steps=46)
    # The scale is 4, and the last of 24 steps is paid at half of it.
    assert np.allclose(sample(collect(env, rescore=False))[1], (-4 + 2) / 4)


def test_relabelled_samples_are_reweighted_too():
    env = VecCuriosity(vec(Goal()), bonus=Const, normalize=False, warmup=0, decay_steps=46)
    rewards = sample(collect(env, rescore=False, replay_buffer_class=HerReplayBuffer))[1]
    assert np.unique(rewards.round(4)) == pytest.approx([-0.5, 0.5])
