import numpy as np
import pytest
import torch
from gymnasium import spaces

from curiogym.agents.policy import PlaceFeatures, StandardFeatures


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
    features = PlaceFeatures(space).eval()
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
    features, loaded = PlaceFeatures(space).eval(), PlaceFeatures(space).eval()
    for noise in rng.uniform(-1, 1, (130, 16, 2)):
        features(torch.from_numpy(noise).float())
    loaded.load_state_dict(features.state_dict())
    for position in rng.choice([-0.03, 0.03], (130, 16, 2)).cumsum(0):
        loaded(torch.from_numpy(position).float())
    assert loaded.gain == 0


def test_bounds_that_the_observations_break_are_not_used():
    features = PlaceFeatures(spaces.Box(5, 6, (2,))).eval()
    for position in np.random.default_rng(0).choice([-0.03, 0.03], (130, 16, 2)).cumsum(0):
        features(torch.from_numpy(position).float())
    assert features.gain > 0
    assert features.middle.abs().max() < 0.5
