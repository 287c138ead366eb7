"""Envs that keep to the letter of their interface, but not to its habits."""

import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scripted import RAW, Const, Counter, Script, drive, learned, vec
from stable_baselines3.common.vec_env import DummyVecEnv

from curiogym.curiosity import BONUSES, ESTIMATORS, CuriosityWrapper, VecCuriosity, VectorCuriosity

EAGER = {"bonus": Const, "update_every": 1, **RAW}


class ReusesItsArray(Counter):
    def observe(self):
        array = vars(self).setdefault("array", np.zeros(1, np.float32))
        array[0] = self.t
        return array


def test_a_reused_array_does_not_cost_an_episode_its_last_observation():
    (sb3 := VecCuriosity(vec(ReusesItsArray()), **EAGER)).reset()
    drive(sb3, 3)
    vector = VectorCuriosity(SyncVectorEnv([ReusesItsArray], autoreset_mode=AutoresetMode.SAME_STEP), **EAGER)
    vector.reset()
    for _ in range(3):
        vector.step(np.zeros(1, int))
    assert learned(sb3.curiosity, 0) == learned(vector.curiosity, 0) == [(0, 1), (1, 2), (2, 3)]


class Remote(DummyVecEnv):
    """Hides its envs, as those in other processes are."""

    envs = property(lambda self: self.hidden, lambda self, envs: setattr(self, "hidden", envs))


def test_a_reused_array_out_of_reach_is_refused():
    (copying := VecCuriosity(Remote([Counter]), **EAGER)).reset()
    drive(copying, 120)
    (reusing := VecCuriosity(Remote([ReusesItsArray]), **EAGER)).reset()
    with pytest.raises(ValueError, match="reuse its observation array; return a copy"):
        drive(reusing, 120)


@pytest.mark.parametrize(
    ("offset", "step", "bounds", "dtype"),
    [
        (1e9, 1, np.inf, np.float64),
        (-1e4, 1e-5, np.inf, np.float64),
        (47, 1e-7, 0.01, np.float64),
        (2**40, 1, 99, np.int64),
    ],
)
def test_small_changes_on_a_large_offset_are_kept_also_after_loading(offset, step, bounds, dtype, tmp_path):
    def started(first):
        space = spaces.Box(offset - bounds, offset + bounds, (1,), dtype)
        env = VecCuriosity(
            vec(Script(lambda t: np.array([offset + step * (first + t)], dtype), space=space)), **EAGER
        )
        env.reset()
        return env

    drive(env := started(0), 2)
    env.curiosity.save(tmp_path / "saved")
    (later := started(5)).curiosity.load(tmp_path / "saved")
    drive(later, 1)
    np.testing.assert_allclose(
        np.array(learned(later.curiosity, 0)) / step, [(0, 1), (1, 2), (5, 6)], atol=1e-3
    )


def test_ordinary_float64_values_stay_in_their_own_units():
    space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    (env := VecCuriosity(vec(Script(lambda t: np.array([300.0 + t]), space=space)), **EAGER)).reset()
    drive(env, 1)
    assert learned(env.curiosity, 0) == [(300, 301)]


class Simulator(gym.vector.VectorEnv):
    """It ignores `reset_mask`, and batches its last observations. Episodes take 2 steps."""

    def __init__(self, convert):
        self.num_envs, self.metadata, self.convert = 2, {"autoreset_mode": AutoresetMode.SAME_STEP}, convert
        self.single_observation_space = spaces.Dict(x=spaces.Tuple([spaces.Box(0, 99, (1,))]))
        self.single_action_space = spaces.Discrete(2)

    def observe(self):
        return {"x": (self.convert(np.float32([[self.t], [self.t + 10]])),)}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, actions):
        self.t += 1
        ended = np.full(2, self.t == 2)
        info = {"final_obs": self.observe(), "_final_obs": ended} if ended.all() else {}
        observations = self.reset()[0] if info else self.observe()
        return (
            observations,
            self.convert(np.float32([1, 2])),
            self.convert(ended),
            self.convert(ended & False),
            info,
        )


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
def test_a_native_vector_env_of_arrays_or_tensors_gives_true_transitions(convert):
    env, actions = VectorCuriosity(Simulator(convert), **EAGER), convert([0, 1])
    env.reset()
    env.step(actions)
    env.reset(options={"reset_mask": np.array([True, False])})
    env.step(actions)
    rewards = env.step(actions)[1]
    assert (type(rewards), rewards.tolist()) == (type(actions), [2, 3])
    assert learned(env.curiosity, 1) == [(10, 11), (10, 11), (11, 12)]


def test_ctrl_c_within_a_step_leaves_no_false_transition():
    def script(t):
        if t == 2:
            raise KeyboardInterrupt
        return [t]

    (env := VecCuriosity(vec(Script(script)), **EAGER)).reset()
    with pytest.raises(KeyboardInterrupt):
        drive(env, 2)
    drive(env, 2)
    assert learned(env.curiosity, 0) == [(0, 1), (3, 4)]


def test_keys_that_would_share_a_name_are_told_apart():
    box, env = spaces.Box(0, 1, (1,)), Counter()
    env.observation_space = spaces.Dict({"a.b": box, "a": spaces.Dict(b=box), "c.d": box})
    features = CuriosityWrapper(env).curiosity.problem.observations
    assert features.names == ("'a'.'b'[0]", "'a.b'[0]", "c.d[0]")
    for index, selectors in enumerate([("a", "'a'.'b'[0]"), ("a.b", "'a.b'"), ("c.d",)]):
        assert all(np.flatnonzero(features.select([each])).tolist() == [index] for each in selectors)


def test_info_can_be_copied_pickled_and_written_as_json():
    (env := CuriosityWrapper(Counter(), **EAGER)).reset()
    info, plain = env.step(0)[-1], {"curiosity": {}, "task_reward": 0, "intrinsic_reward": 1}
    assert copy.deepcopy(info) == pickle.loads(pickle.dumps(info)) == json.loads(json.dumps(info)) == plain
    assert len(pickle.dumps(info)) < 200


@pytest.fixture
def float64_by_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "settings",
    [
        *({"bonus": name} for name in BONUSES if name != "estimator"),
        *(
            {"bonus": "estimator", "bonus_kwargs": {"estimator": name, "stream_steps": 1}}
            for name in ESTIMATORS
            if name not in ("bins", "knn")
        ),
        {"bonus": "estimator", "bonus_kwargs": {"estimator": "cdrm", "preset": "paper", "stream_steps": 1}},
    ],
    ids=lambda settings: "-".join(map(str, [settings["bonus"], *settings.get("bonus_kwargs", {}).values()])),
)
def test_torchs_default_dtype_changes_no_bonus(settings, request):
    def rewards():
        (env := VecCuriosity(vec(Counter(9)), update_every=4, seed=0, **RAW, **settings)).reset()
        return drive(env, 10)

    expected = rewards()
    request.getfixturevalue("float64_by_default")
    np.testing.assert_allclose(rewards(), expected, rtol=1e-4)
