from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

from curiogym import credal
from curiogym.curiosity import CuriosityWrapper
from curiogym.scripts.benchmarks.credal.cases import imagined_lanes, lane_models


class Line(gym.Env):
    observation_space, action_space = gym.spaces.Box(-100, 100, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}


class Drift:
    """Action 0 moves right by 1 on average, and action 1 left. Left of -2.5 there is no data."""

    def __init__(self, epistemic, noise=0.0, predicts="change"):
        self.epistemic, self.noise, self.adds = epistemic, noise, predicts == "next"

    def predict(self, x):
        return SimpleNamespace(epistemic=np.where(x[:, 0] < -2.5, 1, self.epistemic))

    def sample(self, x, seed):
        drawn = x[:, 1] - x[:, 2] + self.noise * seed.normal(size=len(x)) + self.adds * x[:, 0]
        return np.where(x[:, 0] < -2.5, np.nan, drawn)[:, None, None]


def distance(obs, action, next_obs):
    return (next_obs - obs)[:, 0]


def imagine(model, policy=lambda _: 0, reward=distance, goal=np.inf, return_range=(-10, 20), **options):
    def arrived(obs, action, next_obs):
        return next_obs[:, 0] >= goal

    options = {"predicts": "change", "max_steps": 5} | options
    return credal.imagined_return_bounds(policy, model, Line(), reward, arrived, return_range, **options)


@pytest.mark.parametrize("predicts", ["change", "next"])
@pytest.mark.parametrize(("rows", "s"), [(np.inf, 1), (99, 1), (99, 2), (3, 1)])
def test_the_set_widens_with_epistemic_uncertainty(rows, s, predicts):
    bounds = imagine(Drift((1 + rows) ** -0.5, predicts=predicts), goal=3, s=s, predicts=predicts)
    held = (1 - s / (s + rows)) ** 3
    assert bounds[:2] == pytest.approx((3 * held - 10 * (1 - held), 3 * held + 20 * (1 - held)))


def test_a_policy_that_leaves_the_data_gets_the_whole_range():
    assert imagine(Drift(0), policy=lambda _: 1) == (-10, 20, (-10, 20))


def test_noise_and_discount():
    bounds = imagine(Drift(0, noise=0.5), gamma=0.5, episodes=2000)
    assert 1.85 < bounds.interval[0] < 2 - 0.5**4 < bounds.interval[1] < 2.03
    assert bounds == imagine(Drift(0, noise=0.5), gamma=0.5, episodes=2000) != imagine(Drift(0), gamma=0.5)


def test_a_network_acts_as_its_own_predictions_do():
    agent, model = PPO("MlpPolicy", Line(), seed=0), Drift(0.1, noise=1)
    one_by_one = imagine(model, lambda obs: agent.predict(obs, deterministic=True)[0], goal=2, episodes=30)
    assert imagine(model, agent, goal=2, episodes=30) == one_by_one


def test_a_world_model_needs_only_its_two_public_methods():
    world = SimpleNamespace(
        sample_change=lambda obs, action, rng: action[:, :1] - action[:, 1:],
        uncertainty=lambda obs, action: (np.full(len(obs), 0.1), np.zeros_like(obs)),
    )
    survival = 0.99**3
    bounds = imagine(world, goal=3, predicts=None)
    assert bounds[:2] == pytest.approx((13 * survival - 10, 20 - 17 * survival))


def test_training_goes_on_as_if_nothing_had_been_imagined():
    def training(interlude):
        env = CuriosityWrapper(gym.make("Pendulum-v1"), seed=0)
        env.reset(seed=0)
        env.action_space.seed(0)
        steps = []
        for t in range(900):
            if t == 550:
                interlude(env)
            obs, reward, _, truncated, _ = env.step(env.action_space.sample())
            steps.append([*obs, reward])
            if truncated:
                env.reset()
        return steps

    def imagining(env):
        policy, world = (lambda _: np.zeros(1)), env.curiosity.bonus.world
        credal.imagined_return_bounds(policy, world, env, lambda *_: 1, lambda *_: 0, (0, 5), max_steps=5)

    assert training(imagining) == training(lambda env: None) != training(lambda env: env.reset())


def test_an_env_that_cannot_be_copied_still_gives_first_observations(tmp_path):
    env, options = Line(), {"predicts": "change", "max_steps": 5}
    with open(tmp_path / "log", "w") as env.log:
        bounds = credal.imagined_return_bounds(
            lambda _: 0, Drift(0), env, distance, lambda *_: False, (0, 9), **options
        )
    assert bounds[:2] == (5, 5)


def test_real_models_doubt_the_unexplored_route():
    for model in lane_models(seed=0, steps=300, fit_steps=300, hidden=(32, 32)).values():
        explored, unexplored = (
            imagined_lanes(model, route, episodes=50) for route in ("explored", "unexplored")
        )
        assert explored.lower > unexplored.lower
        assert explored.upper - explored.lower < unexplored.upper - unexplored.lower


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predicts": None}, "what the model predicts"),
        ({"max_steps": None}, "max_steps"),
        ({"s": 0}, r"\ns\n.*greater than 0"),
        ({"return_range": (0, 1)}, "returned 5, outside"),
        ({"reward": lambda obs, action, next_obs: obs}, "reward must return one finite number"),
        ({"reward": lambda *_: np.nan}, "reward must return one finite number"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        imagine(Drift(0), **options)
