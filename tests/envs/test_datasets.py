import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from curiogym.envs.datasets import env_dynamics, paper_room, toy, walked_room


def test_the_toy_follows_equation_6():
    data, doubled = toy(), toy(multimodal=True)
    x, noise = data.x[:, 0], data.y - np.sin(data.x[:, 0])
    assert 0.33 <= abs(x).min() < 0.34
    assert not noise[x < 0].any()
    assert noise[x > 0].std() == pytest.approx(0.3, rel=0.1)
    np.testing.assert_array_equal(doubled.y, [*data.y, *-data.y])


@pytest.mark.parametrize("dimensions", [2, 8])
def test_a_third_of_the_room_is_of_each_kind(dimensions):
    data = paper_room(dimensions=dimensions)
    upper = data.x.mean(1) >= 0.5
    assert not data.y[~upper].any()
    assert (data.y[upper].mean(), data.y[upper].std()) == pytest.approx((1, 0.5), abs=0.02)
    assert np.mean([data.missing, data.noisy, data.clean], axis=1) == pytest.approx(1 / 3, abs=0.05)


def test_rotation_keeps_the_room_but_defeats_a_range_check():
    straight, turned = paper_room(), paper_room(rotated=True)
    np.testing.assert_allclose(pdist(turned.x[:9]), pdist(straight.x[:9]))
    inside = ((turned.x.min(0) < turned.queries) & (turned.queries < turned.x.max(0))).all(1)
    assert inside[turned.missing].mean() > 0.2


def test_the_walk_surrounds_a_hole_and_its_labels_fit_its_rows():
    data = walked_room()
    assert ((data.x.min(0) < data.queries) & (data.queries < data.x.max(0)))[data.missing].all()
    distance, nearest = KDTree(data.x).query(data.queries)
    assert np.median(distance[data.missing]) > 10 * np.median(distance[~data.missing])
    assert np.mean((data.y[nearest] != 0) == data.noisy) > 0.99


def test_pendulum_rows_obey_its_physics_outside_the_noise():
    data = env_dynamics("Pendulum-v1", rows=2000)
    _, sine, speed, torque = data.x.T
    noise = data.y[:, 2] - ((speed + 0.05 * (15 * sine + 3 * torque)).clip(-8, 8) - speed)
    assert len(data.x) == 1200
    assert abs(noise[speed < data.queries[data.clean, 2].max()]).max() < 1e-5
    assert noise[speed > data.queries[data.noisy, 2].min()].std() > 0.1
    withheld = data.queries[data.missing, 2]
    assert not ((withheld.min() <= speed) & (speed <= withheld.max())).any()
