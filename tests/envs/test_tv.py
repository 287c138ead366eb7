import numpy as np
import pytest
import torch
from scipy import stats

from curiogym.envs.tv import TV


def watch(kind, steps=2000, channels=8, noise="uniform"):
    tv, rng = TV(kind, channels, noise), np.random.default_rng(0)
    tv.reset(rng, in_region=False)
    pictures = []
    for _ in range(steps):
        tv.step(rng, in_region=False, pressed=False)
        pictures.append(tv.picture)
    return np.array(pictures)


def correlation_in_time(pictures):
    return stats.pearsonr(pictures[:-1], pictures[1:]).statistic


def explained_by_small_mlp(pictures):
    x, y = torch.tensor(np.array([pictures[:-1], pictures[1:]]), dtype=torch.float32)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8))
    optimiser = torch.optim.Adam(net.parameters(), 1e-2)
    for step in range(300):
        batch = slice(step % 15 * 100, step % 15 * 100 + 100)
        optimiser.zero_grad()
        (net(x[batch]) - y[batch]).square().mean().backward()
        optimiser.step()
    return 1 - (net(x[1500:]) - y[1500:]).square().mean(0) / y.var(0)


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [("none", "....."), ("region", ".ab.."), ("remote", ".aabb"), ("flash", ".a.b."), ("static", "abcde")],
)
def test_when_the_picture_changes(kind, pattern):
    tv, rng = TV(kind, 3, "uniform"), np.random.default_rng(0)
    names, seen = {(0, 0, 0): "."}, ""
    for in_region, press in (False, False), (True, True), (True, False), (False, True), (False, False):
        tv.step(rng, in_region, press and tv.has_remote)
        seen += names.setdefault(tuple(tv.picture), "abcde"[len(names) - 1])
    assert seen == pattern
    tv.reset(rng, in_region=False)
    assert tv.picture.any() == (kind == "static")


def test_noise_has_the_stated_distribution():
    uniform, normal = watch("static").ravel(), watch("static", noise="normal").ravel()
    two_mode = watch("two-mode").ravel()
    assert stats.kstest(uniform, stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert stats.kstest(normal, stats.norm(1, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(np.abs(two_mode), stats.uniform(0.8, 0.2).cdf).pvalue > 0.01
    assert abs(two_mode.mean()) < 0.03
    assert stats.kstest(two_mode, stats.uniform(-1, 2).cdf).pvalue < 1e-9


@pytest.mark.parametrize("channels", [1, 8])
def test_the_learnable_tv_looks_like_static(channels):
    pictures = watch("learnable", channels=channels)
    assert np.abs(correlation_in_time(pictures)).max() < 0.08
    assert np.abs(np.diff(pictures, axis=0)).mean(0).min() > 2 / 3  # the mean change of static


def test_a_small_network_learns_the_learnable_tv_but_not_static():
    assert explained_by_small_mlp(watch("learnable")).min() > 0.95
    assert explained_by_small_mlp(watch("static")).max() < 0.05


def test_the_clock_tells_the_episodes_time():
    pictures = watch("clock", steps=1001, channels=3)
    expected = [[0.001, 0.002, 0.003], [0.4, 0.8, 0.2], [0.001, 0.002, 0.003]]
    np.testing.assert_allclose(pictures[[0, 399, 1000]], expected)


@pytest.mark.parametrize(("kind", "same"), [("clock", True), ("balls", False)])
def test_each_episode_starts_anew(kind, same):
    tv, rng, starts = TV(kind, 2, "uniform"), np.random.default_rng(0), []
    for _ in range(2):
        tv.reset(rng, in_region=False)
        tv.step(rng, in_region=False, pressed=False)
        starts.append(tv.picture)
    assert np.array_equal(*starts) == same


def test_balls_follow_a_triangle_wave():
    pictures = watch("balls", steps=500, channels=16)
    pictures = pictures[:, np.abs(pictures[0]) < 0.9]  # these do not bounce on their first step
    velocity = pictures[1] - pictures[0]
    straight = pictures[0] + np.arange(500)[:, None] * velocity
    np.testing.assert_allclose(pictures, 2 / np.pi * np.arcsin(np.sin(np.pi / 2 * straight)), atol=1e-6)
    assert 0.02 <= np.abs(velocity).min() < np.abs(velocity).max() <= 0.06
    assert velocity.min() < 0 < velocity.max()


def test_a_press_picks_one_station_uniformly_and_it_stays():
    tv, rng, counts = TV("stations", 5, "normal"), np.random.default_rng(0), 0
    for _ in range(500):
        assert tv.step(rng, in_region=False, pressed=True)
        picked = tv.picture.copy()
        assert not tv.step(rng, in_region=False, pressed=False)
        assert np.array_equal(tv.picture, picked)
        assert sorted(picked) == [0, 0, 0, 0, 1]
        counts += picked
    assert stats.chisquare(counts).pvalue > 0.01


def test_drift_is_slow_but_goes_everywhere():
    pictures = watch("drift")
    assert correlation_in_time(pictures).min() > 0.95
    assert -1 <= pictures.min() < -0.95 < 0.95 < pictures.max() <= 1
