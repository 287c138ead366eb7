"""Each family against SciPy's distribution of the same parameters."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import Delaunay

from curiogym import credal
from curiogym.credal.sampling.pool import draw_pool
from curiogym.credal.sets.polytope import grid_of


def beta(member, low=0, length=1):
    mean, size = (member["mean"] - low) / length, member["concentration"]
    return stats.beta(mean * size, (1 - mean) * size, low, length)


FAMILIES = [
    (credal.Normal((-1, 2), (0.5, 2)), lambda m: stats.norm(m["mean"], m["sd"])),
    (credal.Normal((1e6, 1e6 + 2e-3), (1e-3, 2e-3)), lambda m: stats.norm(m["mean"], m["sd"])),
    (
        credal.Gamma((1e-6, 3e-6), shape=(0.5, 6)),
        lambda m: stats.gamma(m["shape"], scale=m["mean"] / m["shape"]),
    ),
    (credal.Beta((0.2, 0.6), (4, 30)), beta),
    (credal.Beta((3, 4), sd=0.5, support=(2, 7)), lambda m: beta(m, 2, 5)),
    (credal.Poisson((0.5, 9)), lambda m: stats.poisson(m["rate"])),
    (credal.IDM(3, 10), lambda m: stats.beta(3 + 2 * m["prior_mean"], 9 - 2 * m["prior_mean"])),
]


def misfit(x, weights, reference):
    """The largest error of a weighted sample's distribution function."""
    levels = reference.ppf(np.linspace(0.05, 0.95, 19))
    return np.abs((x <= levels[:, None]) @ weights - reference.cdf(levels)).max()


@pytest.mark.parametrize(("credal_set", "reference"), FAMILIES)
def test_samples_weights_and_chains_follow_the_named_member(credal_set, reference):
    rng, n = np.random.default_rng(0), 20_000
    pool, equal = draw_pool(credal_set.outcomes, credal_set, n, rng, burn_in=0), np.full(n, 1 / n)
    for eta in [*credal_set.vertices, credal_set.vertices.mean(axis=0)]:
        member, allowed = reference(credal_set.parameters(eta)), 2 / np.sqrt(pool.reweighted(eta).size)
        assert misfit(credal_set.outcomes(credal_set.sample(eta, n, rng)), equal, member) < 2 / np.sqrt(n)
        assert misfit(pool.values, pool.weights(eta), member) < allowed
        assert misfit(pool.chain_values(eta), equal, member) < 2 * allowed
    assert misfit(pool.values, pool.weights(credal_set.vertices[0]), member) > allowed


@pytest.mark.parametrize(
    ("family", "ranges"),
    [
        (credal.Normal, {"mean": (-3, 1), "sd": (0.5, 2)}),
        (credal.Beta, {"mean": (0.1, 0.7), "concentration": (3, 50)}),
        (credal.Gamma, {"mean": (0.1, 5), "shape": (2, 9)}),
    ],
)
def test_exact_sets_fill_their_ranges_and_no_more(family, ranges):
    credal_set = family(**ranges)
    members = [credal_set.parameters(eta) for eta in grid_of(credal_set.vertices, 12)]
    assert not credal_set.conservative
    for name, ends in ranges.items():
        values = [member[name] for member in members]
        assert (min(values), max(values)) == pytest.approx(ends)


@pytest.mark.parametrize(
    ("family", "natural"),
    [
        (credal.Gamma, lambda m, sd: (m**2 / sd**2, m / sd**2)),
        (credal.Beta, lambda m, sd: np.multiply((m, 1 - m), m * (1 - m) / sd**2 - 1)),
    ],
)
def test_a_curved_box_is_enclosed(family, natural):
    credal_set = family(mean=(0.1, 0.6), sd=(0.03, 0.1))
    corners = [natural(m["mean"], m["sd"]) for m in map(credal_set.parameters, credal_set.vertices)]
    box = [natural(m, sd) for m in np.linspace(0.1, 0.6, 41) for sd in np.linspace(0.03, 0.1, 9)]
    assert credal_set.conservative
    assert (Delaunay(corners).find_simplex(box, tol=1e-7) >= 0).all()
    own_corners = [natural(m, sd) for m in (0.1, 0.6) for sd in (0.03, 0.1)]
    assert (Delaunay(own_corners).find_simplex(box, tol=1e-7) < 0).any()


def test_fixed_parameters_cost_no_dimension():
    sets = [credal.Normal(1, 2), credal.Normal((0, 1), 2), credal.Beta(0.3, (5, 9)), credal.IDM([1, 2, 3, 4])]
    sets += [credal.Beta(0.001, (0.39113047415, 0.3911304751)), credal.Normal((1e9, 1e9 + 1), 1)]
    assert [s.dimension for s in sets] == [0, 1, 1, 3, 1, 1]


def test_a_bare_range_is_never_left():
    credal_set = credal.Beta.within(2, 7)
    x = credal_set.outcomes(credal_set.propose(5000, np.random.default_rng(0))[0])
    assert 2 <= x.min() < 2.05
    assert 6.95 < x.max() <= 7
    assert sorted(credal_set.parameters(v)["mean"] for v in credal_set.vertices) == pytest.approx([3, 6])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: credal.Normal((1, 0), 1), "mean is reversed"),
        (lambda: credal.Normal((), 1), "number or a .* pair"),
        (lambda: credal.Normal(0, (0, 1)), "sd must lie"),
        (lambda: credal.Normal((0, np.nan), 1), "mean must lie"),
        (lambda: credal.Poisson((1, np.inf)), "rate must lie"),
        (lambda: credal.Beta((0.5, 1), 10), "mean must lie"),
        (lambda: credal.Beta(0.5, sd=0.5), "sd must lie"),
        (lambda: credal.Beta(0.5), "exactly one"),
        (lambda: credal.Beta.within(1, 1), "low < high"),
        (lambda: credal.Gamma(1, shape=2, sd=1), "exactly one"),
        (lambda: credal.IDM(11, 10), "none negative"),
        (lambda: credal.IDM(3), "trials"),
        (lambda: credal.IDM([1] * 1000), "2 to 64"),
        (lambda: credal.Product(), "one or more"),
        (lambda: credal.Product(**{f"x{i}": credal.Poisson((1, 2)) for i in range(40)}), "at most 4096"),
        (lambda: credal.Natural(np.sin, np.cos, [], stats.norm()), "non-empty"),
        (lambda: credal.Natural(np.sin, np.cos, [0, 1]), "needs a proposal"),
    ],
)
def test_bad_sets_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
