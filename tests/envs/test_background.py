import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env as check_gymnasium
from stable_baselines3.common.env_checker import check_env as check_sb3

from curiogym.envs import MovingBackground


def maze():
    return gym.make("curiogym/Maze-v0", rooms=3, observation="pixels", tv="none")


def film(env, actions, seed=0):
    return np.array([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)], float)


class Still(gym.Env):
    action_space = spaces.Discrete(1)

    def __init__(self, image, high):
        self.image, self.observation_space = image, spaces.Box(0, high, image.shape, image.dtype.type)

    def reset(self, *, seed=None, options=None):
        return self.image, {}

    def step(self, action):
        return self.image, 0.0, False, False, {}


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_both_checkers_pass_and_the_spec_rebuilds_it():
    env = MovingBackground(maze())
    check_gymnasium(env, skip_render_check=True)
    check_sb3(env)
    np.testing.assert_array_equal(film(gym.make(env.spec), [0, 1]), film(env, [0, 1]))


def test_only_the_floor_changes_and_it_moves_smoothly():
    plain, painted = film(maze(), [0, 1] * 30), film(MovingBackground(maze()), [0, 1] * 30)
    floor = (plain == plain[0, 30, 30]).all(-1)
    assert 0.5 < floor.mean() < 0.9
    np.testing.assert_array_equal(painted[~floor], plain[~floor])
    waves = painted[:, floor.all(0)].reshape(len(plain), -1)
    correlation = np.corrcoef(waves)[0]
    assert correlation[1] > 0.95
    assert correlation[15] < 0.2


def test_the_waves_depend_on_the_seed_and_not_on_the_actions():
    env = MovingBackground(maze())
    right, down, other = (
        film(env, [action] * 5, seed)[-1, 35:56] for action, seed in ((0, 0), (1, 0), (0, 1))
    )
    np.testing.assert_array_equal(right, down)
    assert np.abs(right - other).mean() > 10


@pytest.mark.parametrize(
    ("shape", "dtype", "high"),
    [((3, 16, 12), np.uint8, 255), ((16, 12), np.float32, 1), ((16, 12, 1), np.float64, np.inf)],
)
def test_any_layout_keeps_its_object_and_its_own_array(shape, dtype, high):
    image = np.zeros(shape, dtype)
    spot = (slice(None), 5, 5) if shape[0] == 3 else (5, 5)
    image[spot] = 1
    env, before = MovingBackground(Still(image, high)), image.copy()
    first, later = env.reset(seed=0)[0], env.step(0)[0]
    assert later in env.observation_space
    assert (later[spot] == 1).all()
    assert (first != later).mean() > 0.8
    np.testing.assert_array_equal(image, before)


def test_a_vector_is_refused():
    with pytest.raises(ValueError, match="needs image observations"):
        MovingBackground(gym.make("CartPole-v1"))
