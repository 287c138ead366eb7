import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from curiogym.curiosity.cdrm.density import MAX_DIMENSIONS, Density, Metric
from curiogym.curiosity.common.reservoir import Reservoir, describe


def exact_count(queries, x, bandwidth=1.0):
    return ((1 + cdist(queries, x, "sqeuclidean") / (8 * bandwidth**2)) ** -4).sum(1)


def test_counts_of_rows_that_do_not_merge_are_exact():
    x, queries = (
        np.mgrid[:6, :6].reshape(2, -1).T.astype(float),
        np.random.default_rng(0).normal(3, 4, (50, 2)),
    )
    density = Density(2, 64)
    density.add(np.vstack([x, x]))
    assert density.size == len(x)
    np.testing.assert_allclose(density.count(queries), 2 * exact_count(queries, x), rtol=1e-4)


@pytest.mark.parametrize("width", [1, 5, 12])
def test_cells_merge_and_count_as_a_scan_of_all_centres_does(width):
    # Eighths are exact in float32, so ties are true ties, and go to the oldest centre.
    rng = np.random.default_rng(0)
    x = (rng.integers(-2, 3, (3000, width)) / 8).cumsum(0) * (5 if width == 1 else 1)
    centres, weights = [x[0]], [0]
    for row in x:
        distances = cdist([row], centres)[0]
        if distances.min() <= Density.MIN_RADIUS:
            weights[distances.argmin()] += 1
        else:
            centres.append(row)
            weights.append(1)
    density = Density(width, 4096, floor=0.1)
    for batch in np.split(x, 30):
        density.add(batch)
    assert density.size > 64
    np.testing.assert_array_equal(density.rows[: density.size], np.float32(centres))
    np.testing.assert_array_equal(density.weights, weights)
    queries = x[::30] + rng.normal(0, 0.3, (100, width))
    distances = cdist(queries, centres)
    kernel = (1 + distances**2 / 8) ** -4
    np.testing.assert_allclose(density.count(queries), (kernel * (kernel > 0.1)) @ weights, rtol=1e-4)
    reach = np.median(distances.min(1))
    np.testing.assert_array_equal(density.covers(queries, reach), distances.min(1) <= reach)


def test_full_centres_coarsen_but_keep_all_mass_and_rare_rows():
    x, rare = np.random.default_rng(0).uniform(0, 40, (20_000, 2)), np.array([[200.0, 200.0]])
    density = Density(2, 256)
    density.add(rare)
    for batch in np.split(x, 20):
        density.add(batch)
    assert density.bandwidth > 1
    assert density.weights[: density.size].sum() == len(x) + 1
    assert density.count(rare) == pytest.approx(1, abs=0.01)
    ratios = density.count(x[:200]) / exact_count(x[:200], x, density.bandwidth)
    assert abs(ratios - 1).mean() < 0.1


def test_a_new_metric_applies_to_old_rows():
    density, query = Density(2, 8), np.array([[0.0, 50.0]])
    density.add(np.zeros((3, 2)))
    assert density.count(query) < 1e-6
    density.set_metric(Metric.weighted(np.zeros(2), np.zeros(2), np.array([1.0, 0.0])))
    assert density.count(query) == pytest.approx(3)


def test_a_band_hides_what_lies_inside_it():
    metric = Metric.weighted(np.array([-1.0]), np.array([1.0]), np.array([2.0]))
    assert metric(np.array([[-3.0], [0.5], [1.5]])).ravel().tolist() == [-4, 0, 1]


def test_many_features_are_projected_and_keep_their_distances():
    x = np.random.default_rng(0).normal(size=(40, 500))
    points = Metric.weighted(np.zeros(500), np.zeros(500), np.ones(500))(x)
    assert points.shape == (40, MAX_DIMENSIONS)
    assert abs(pdist(points) / pdist(x) - 1).mean() < 0.15


def test_the_reservoir_is_uniform_over_the_stream():
    reservoir, rng = Reservoir(1), np.random.default_rng(0)
    for batch in np.split(np.arange(200_000.0)[:, None], 20):
        reservoir.add(batch, rng)
    assert (reservoir.low[0], reservoir.high[0]) == (0, 199_999)
    shares = np.histogram(reservoir.kept, 10)[0] / len(reservoir.kept)
    assert shares == pytest.approx(0.1, abs=0.006)


@pytest.mark.parametrize("fresh", [10, 5000])
def test_joining_fresh_rows_leaves_a_full_reservoir_as_it_was(fresh):
    reservoir, rng = Reservoir(1), np.random.default_rng(0)
    reservoir.add(rng.random((40_000, 1)), rng)
    kept, rows = reservoir.kept.copy(), rng.random((fresh, 1))
    np.testing.assert_array_equal(reservoir.joined(rows), np.vstack([kept, rows]))
    np.testing.assert_array_equal(reservoir.kept, kept)


def test_columns_are_described_as_numpy_does_despite_an_offset():
    rows = np.random.default_rng(0).normal(1e6, 1, (500, 9))[:, 2:]
    np.testing.assert_allclose(describe(rows), [rows.mean(0), rows.std(0), rows.min(0), rows.max(0)])


def test_refining_undoes_the_coarsening_that_noise_caused():
    rng, density = np.random.default_rng(0), Density(3, 64)
    density.add(np.column_stack([5.0 * rng.integers(2, size=2000), rng.uniform(-9, 9, (2000, 2))]))
    assert density.bandwidth > 2
    density.set_metric(Metric.weighted(np.zeros(3), np.zeros(3), np.array([1.0, 0, 0])))
    density.refine()
    assert (density.bandwidth, density.size, density.weights.sum()) == (1, 2, 2000)
