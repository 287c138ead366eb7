import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

import curiogym.envs  # noqa: F401
from curiogym.agents import make_agent
from curiogym.agents.policy import PlaceFeatures, StandardFeatures
from curiogym.agents.projection import find_projection

RNG = np.random.default_rng(0)
MOVES = RNG.choice([-1.0, 1.0], (130, 16, 2))
POSITION = 0.03 * (MOVES.cumsum(0) - MOVES)
STATIC = RNG.uniform(-1, 1, (130, 16, 1))
UNBOUNDED = np.array([[-1e30], [1e30]])


def watched(space, path):
    features = PlaceFeatures(space)
    features.watch(torch.tensor(path).flatten(0, 1), torch.tensor(MOVES).flatten(0, 1), 16, False)
    return features.eval()


@pytest.mark.parametrize("wild", [0, 1e9])
def test_statistics_take_effect_after_training_and_nothing_else_moves_them(wild):
    rows = torch.from_numpy(RNG.normal([1000, 0], [5, 1e-3], (2048, 2))).float()
    features, seen = StandardFeatures(spaces.Box(-np.inf, np.inf, (2,))).eval(), rows.clone()
    seen[7] += wild
    torch.testing.assert_close(features.train()(seen[:512]), seen[:512].clamp(-10, 10))
    for batch in seen[512:].split(512):
        features.eval()(100 * rows)
        features.train()(batch)
    expected = (rows - rows.mean(0)) / rows.std(0)
    torch.testing.assert_close(features.eval()(rows), expected, atol=0.02, rtol=0.04)


@pytest.mark.parametrize("bounds", [(-1, 1), (-np.inf, np.inf), (5, 6)], ids=["true", "none", "untrue"])
def test_place_cells_follow_the_position_and_survive_saving(bounds):
    space = spaces.Box(*bounds, (3,))
    features, loaded = watched(space, np.dstack([POSITION, STATIC])), PlaceFeatures(space).eval()
    queries = torch.tensor([[0, 0, -1], [0, 0, 1], [0.7, 0, -1]])
    here, other_noise, elsewhere = features(queries)[:, 3:]
    assert torch.cosine_similarity(here, other_noise, dim=0) > 0.99
    assert torch.cosine_similarity(here, elsewhere, dim=0) < 0.05
    loaded.load_state_dict(features.state_dict())
    torch.testing.assert_close(loaded(queries), features(queries))


def test_noise_alone_gets_no_cells():
    features = watched(spaces.Box(-1, 1, (1,)), STATIC)
    assert not features.watching
    assert features.gain == 0


@pytest.mark.parametrize("distractors", [0, 40])
def test_the_projection_leaves_out_clocks_drift_noise_and_wild_readings(distractors):
    clock = np.broadcast_to(np.arange(130.0)[:, None, None], STATIC.shape)
    drift = RNG.normal(size=(130, 16, distractors)).cumsum(0)
    path = np.dstack([POSITION, clock, STATIC, drift])
    path[50, 3] += 1e6
    axes = find_projection(path, MOVES, UNBOUNDED.repeat(path.shape[2], 1)).axes
    shares = abs(axes) / abs(axes).max(0)
    assert np.allclose(shares[:2, np.argsort(shares[1])], np.eye(2), atol=1e-3)
    assert shares[2:].max() < 0.01


@pytest.mark.parametrize("kind", [{"tv": "drift"}, {"tv": "static", "rotate": True}])
def test_place_cells_find_a_position_among_drift_or_under_a_rotation(kind):
    env = make_vec_env("curiogym/Maze-v0", 16, seed=0, env_kwargs=kind)
    features = make_agent("ppo", env, seed=0, n_epochs=1).learn(2048).policy.features_extractor
    states = np.float32([[-0.5, -0.5, *[0] * 8], [-0.5, -0.5, *[0.5, -0.5] * 4], [0.2, -0.5, *[0] * 8]])
    if kind.get("rotate"):
        states = states @ env.get_attr("rotation")[0].T
    here, other_noise, elsewhere = features(torch.from_numpy(states))[:, 10:]
    assert torch.cosine_similarity(here, other_noise, dim=0) > 0.8
    assert torch.cosine_similarity(here, elsewhere, dim=0) < 0.05
