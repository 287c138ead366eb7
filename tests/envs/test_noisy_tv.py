import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env as check_gymnasium
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3.common.env_checker import check_env as check_sb3

from curiogym.envs import TVS, NoisyTV

VECTOR, THREE_ACTIONS = spaces.Box(0, 1, (2,)), spaces.Discrete(3)


class Recorder(gym.Env):
    def __init__(self, observation_space=VECTOR, action_space=THREE_ACTIONS):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        return self.step(None)[0], {}

    def step(self, action):
        self.action, self.observation = action, self.observation_space.sample()
        return self.observation, 0.0, False, False, {}


def in_valley(observation):
    return observation[0] < -0.5


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("tv", TVS)
@pytest.mark.parametrize("name", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_both_checkers_pass_and_the_spec_rebuilds_it(name, tv):
    env = NoisyTV(gym.make(name), tv=tv, tv_channels=3, region=in_valley)
    check_gymnasium(env, skip_render_check=True)
    check_sb3(env)
    rebuilt = gym.make(env.spec)
    assert rebuilt.action_space == env.action_space
    assert np.array_equal(rebuilt.reset(seed=1)[0], env.reset(seed=1)[0])


@pytest.mark.parametrize(
    ("inner", "shape"),
    [
        (spaces.Box(0, 255, (64, 48, 3), np.uint8), (72, 48, 3)),
        (spaces.Box(0, 255, (3, 64, 48), np.uint8), (3, 72, 48)),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), (8, 7, 3)),
        (spaces.Box(0, 1, (84, 84)), (94, 84)),
        (spaces.Box(-np.inf, np.inf, (1, 16, 16), np.float64), (1, 18, 16)),
        (spaces.Box(0, 255, (5,), np.uint8), (13,)),
        (spaces.Box(-1, 1, (5,), np.float64), (13,)),
    ],
    ids=str,
)
def test_the_inner_observation_is_kept_whole(inner, shape):
    env = NoisyTV(Recorder(inner), tv="static")
    observation, _ = env.reset(seed=0)
    kept = np.zeros(shape, bool)
    kept[tuple(map(slice, inner.shape))] = True
    assert observation in env.observation_space
    assert np.array_equal(observation[kept], env.unwrapped.observation.ravel())
    assert len(np.unique(observation[~kept])) == 8


@pytest.mark.filterwarnings("ignore:.*(different from the unwrapped|minimal resolution)")
def test_minigrid_gets_a_tv_as_dim_as_its_codes():
    env = NoisyTV(ImgObsWrapper(gym.make("MiniGrid-DoorKey-8x8-v0")), idle_action=6, brightest=10)
    check_gymnasium(env, skip_render_check=True, skip_close_check=True)  # ImgObsWrapper cannot be rebuilt
    check_sb3(env)
    view = env.reset(seed=0)[0][:7]
    frames = np.array([env.step(7)[0] for _ in range(50)])
    assert (frames[:, :7] == view).all()
    assert np.unique(frames[:, 7]).tolist() == list(range(11))


def test_a_press_idles_the_inner_env_and_its_clock_runs():
    env, plain = NoisyTV(gym.make("MountainCar-v0")), gym.make("MountainCar-v0")
    env.reset(seed=0)
    plain.reset(seed=0)
    for _ in range(200):
        observation, reward, _, truncated, info = env.step(3)
        assert np.array_equal(observation[:2], plain.step(1)[0])
    assert (reward, truncated, info["at_tv"]) == (-1, True, True)


@pytest.mark.parametrize(
    ("space", "action", "passed", "pressed"),
    [
        (spaces.Discrete(3, start=-1), 1, 1, False),
        (spaces.Discrete(3, start=-1), 2, 0, True),
        (spaces.Box(1, 3, (2,)), np.array([2, 3, 0]), [2, 3], False),
        (spaces.Box(1, 3, (2,)), np.array([2, 3, 0.1]), [1, 1], True),
    ],
)
def test_the_remote_is_taken_out_of_the_action(space, action, passed, pressed):
    env = NoisyTV(Recorder(action_space=space), tv="flash")
    env.reset(seed=0)
    observation, *_, info = env.step(action)
    assert np.array_equal(env.unwrapped.action, passed)
    assert info["at_tv"] == observation[2:].any() == pressed


def test_the_region_switches_the_tv():
    env = NoisyTV(gym.make("MountainCar-v0"), tv="region", region=in_valley)
    steps = [env.reset(seed=0)] + [env.step(0) for _ in range(100)]
    inside = [in_valley(step[0]) for step in steps]
    assert 0 < sum(inside) < len(steps)
    assert inside == [step[-1]["at_tv"] for step in steps] == [step[0][2:].any() for step in steps]


@pytest.mark.parametrize(
    ("inner", "settings", "message"),
    [
        (Recorder(spaces.Dict(a=VECTOR)), {}, "vector or image observations"),
        (Recorder(action_space=spaces.MultiBinary(2)), {}, "Discrete or one-dimensional Box"),
        (Recorder(), {"tv": "region"}, "needs region="),
        (Recorder(), {"idle_action": 3}, "idle_action must lie in"),
        (Recorder(), {"buttons": 0}, "buttons must be"),
        (Recorder(spaces.Box(0, 255, (7, 7, 3), np.uint8)), {"tv_channels": 22}, "1 to 21"),
        (Recorder(spaces.Box(0, 255, (7, 7, 3), np.uint8)), {"brightest": 300}, "at most 255"),
    ],
)
def test_bad_settings_name_the_fault(inner, settings, message):
    with pytest.raises(ValueError, match=message):
        NoisyTV(inner, **settings)
