import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

import curiogym.envs  # noqa: F401
from curiogym.agents import make_agent
from curiogym.agents.policy import PlaceFeatures, StandardFeatures


def collecting(space):
    features = PlaceFeatures(space).eval()
    features.collecting = True
    return features


def test_statistics_take_effect_after_training_and_acting_leaves_them_alone():
    rows = torch.from_numpy(np.random.default_rng(0).normal([1000, 0], [5, 1e-3], (512, 2))).float()
    features = StandardFeatures(spaces.Box(-np.inf, np.inf, (2,)))
    during = [features(batch) for batch in rows.split(128)]
    torch.testing.assert_close(torch.cat(during), rows.clamp(-10, 10))
    features.eval()(100 * rows)
    expected = (rows - rows.mean(0)) / rows.std(0, correction=0)
    torch.testing.assert_close(features(rows), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("bound", [1, np.inf])
def test_place_cells_follow_the_smooth_features_and_survive_saving(bound):
    rng, space = np.random.default_rng(0), spaces.Box(-bound, bound, (3,))
    features = collecting(space)
    for position in rng.choice([-0.03, 0.03], (130, 16, 2)).cumsum(0):
        features(torch.from_numpy(np.column_stack([position, rng.uniform(-1, 1, 16)])).float())
    queries = torch.tensor([[0, 0, -1], [0, 0, 1], [0.5, 0, -1]])
    here, other_noise, elsewhere = features(queries)[:, 3:]
    torch.testing.assert_close(here, other_noise)
    assert torch.cosine_similarity(here, elsewhere, dim=0) < 0.05
    loaded = PlaceFeatures(space).eval()
    loaded.load_state_dict(features.state_dict())
    torch.testing.assert_close(loaded(queries), features(queries))


def test_a_loaded_policy_that_placed_no_cells_does_not_watch_again():
    rng, space = np.random.default_rng(0), spaces.Box(-1, 1, (2,))
    features, loaded = collecting(space), collecting(space)
    for noise in rng.uniform(-1, 1, (130, 16, 2)):
        features(torch.from_numpy(noise).float())
    loaded.load_state_dict(features.state_dict())
    for position in rng.choice([-0.03, 0.03], (130, 16, 2)).cumsum(0):
        loaded(torch.from_numpy(position).float())
    assert loaded.gain == 0


def test_bounds_that_the_observations_break_are_not_used():
    features = collecting(spaces.Box(5, 6, (2,)))
    for position in np.random.default_rng(0).choice([-0.03, 0.03], (130, 16, 2)).cumsum(0):
        features(torch.from_numpy(position).float())
    assert features.gain > 0
    assert features.middle.abs().max() < 0.5


@pytest.mark.parametrize("kind", [{"tv": "drift"}, {"tv": "static", "rotate": True}])
def test_place_cells_find_a_position_among_drift_or_under_a_rotation(kind):
    env = make_vec_env("curiogym/Maze-v0", 16, seed=0, env_kwargs=kind)
    features = make_agent("ppo", env, seed=0, n_epochs=1).learn(2048).policy.features_extractor.eval()
    states = np.float32([[-0.5, -0.5, *[0] * 8], [-0.5, -0.5, *[0.5, -0.5] * 4], [0.2, -0.5, *[0] * 8]])
    if kind.get("rotate"):
        states = states @ env.get_attr("rotation")[0].T
    here, other_noise, elsewhere = features(torch.from_numpy(states))[:, 10:]
    assert torch.cosine_similarity(here, other_noise, dim=0) > 0.8
    assert torch.cosine_similarity(here, elsewhere, dim=0) < 0.05


@pytest.mark.parametrize("is_velocity", [False, True])
def test_what_the_actions_steer_gets_no_place_cells_if_it_is_a_velocity(is_velocity):
    rng, features = np.random.default_rng(0), PlaceFeatures(spaces.Box(-np.inf, np.inf, (2,)))
    action, obs = rng.uniform(-1, 1, (2000, 1)), rng.normal(size=(2000, 2))
    other = obs[:, 0] if is_velocity else rng.normal(size=2000)
    features.follow(obs, action, 0.05 * np.column_stack([action, other]))
    assert (features.gain == 0) == is_velocity
    assert features.places.isfinite().all()


def test_place_cells_tell_places_apart_though_few_actions_move():
    rng, features = np.random.default_rng(0), PlaceFeatures(spaces.Box(-np.inf, np.inf, (2,)))
    action = np.eye(20)[rng.integers(20, size=2000)]
    obs, change = rng.integers(10, size=(2000, 2)).astype(float), action[:, :2] - action[:, 2:4]
    features.follow(obs, action, change)
    here, elsewhere = features(torch.tensor([[0.0, 0], [9, 9]]))[:, 2:]
    assert torch.cosine_similarity(here, elsewhere, dim=0) < 0.2
