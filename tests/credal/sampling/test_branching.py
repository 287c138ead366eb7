"""Every leaf against a textbook sampler on the same random numbers, and the search against every leaf."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import ConvexHull, QhullError

from curiogym import credal
from curiogym.credal.sampling import branching
from curiogym.credal.sampling import search as searching
from curiogym.credal.sampling.pool import counted, draw_pool
from curiogym.credal.sampling.samplers import Independence, Rejection, Walk
from curiogym.credal.sets.polytope import cells_of, grid_of
from curiogym.scripts.benchmarks.credal.cases import NO_BUDGET, NORMALS, cube, quadratic

PROPOSAL = stats.norm(0.2, 1.5)
CORNERS = [(m / s**2, 1 / s**2) for m in (-0.5, 0.5) for s in (0.8, 1.25)]
GAUSSIANS = credal.Natural(lambda x: np.column_stack([x, -(x**2) / 2]), lambda x: 0, CORNERS, PROPOSAL)
OCTAHEDRON = credal.Natural(  # four facets meet at each vertex, so it is not simple
    lambda x: x,
    lambda x: -np.square(x).sum(axis=1) / 2,
    np.vstack([np.eye(3), -np.eye(3)]) / 2,
    stats.multivariate_normal(np.zeros(3), 1.5),
)
STEPS = {1: 300, 2: 80, 3: 35, 4: 20}


def branch(sampler, cells, **options):
    return branching.branch(sampler, cells, replace(NO_BUDGET, **options))


def search(pool, cells, **options):
    return searching.search(pool, cells, replace(NO_BUDGET, **options))


def textbook(log_p, log_q, start, propose, log_v):
    """Metropolis-Hastings from its definition, with no planes."""
    path = [start]
    for t in range(len(log_v)):
        x, y = path[-1], propose(t, path[-1])
        path.append(y if log_v[t] < log_p(y) - log_p(x) + log_q(x) - log_q(y) else x)
    return np.array(path[1:])


def members_of(leaves, rng, count=60):
    """Some leaves, each with a random inner member of GAUSSIANS as its mean and sd."""
    for leaf in rng.choice(len(leaves), count, replace=False):
        vertices = leaves.vertices(leaf)
        linear, precision = GAUSSIANS.parameters(rng.dirichlet(np.ones(len(vertices))) @ vertices)["eta"]
        yield leaf, lambda x, mean=linear / precision, precision=precision: -precision * (x - mean) ** 2 / 2


def volume(vertices):
    try:
        return np.ptp(vertices) if vertices.shape[1] == 1 else ConvexHull(vertices).volume
    except QhullError:
        return ConvexHull(vertices, qhull_options="QJ").volume


@pytest.mark.parametrize(("burn_in", "thin"), [(0, 1), (10, 3)])
def test_a_pooled_leaf_is_the_ordinary_chain(burn_in, thin):
    rng = np.random.default_rng(0)
    pool = draw_pool(quadratic, GAUSSIANS, 100, rng, burn_in, thin)
    leaves, x = branch(Independence(pool), cells_of(GAUSSIANS.vertices)), pool.points[:, 0]
    log_q = dict(zip(x, PROPOSAL.logpdf(x), strict=True)).get
    found, expected, uncorrected = [], [], []
    for leaf, log_p in members_of(leaves, rng):
        found.append(leaves.means[leaf])
        for means, correction in [(expected, log_q), (uncorrected, lambda x: 0)]:
            means.append(
                quadratic(
                    textbook(log_p, correction, x[0], lambda t, _: x[t], pool.log_v)[burn_in::thin]
                ).mean()
            )
    assert found == pytest.approx(expected, abs=1e-10)
    assert np.abs(np.subtract(found, uncorrected)).mean() > 0.01


@pytest.mark.parametrize("lattice", [True, False])
def test_a_walked_leaf_is_the_ordinary_chain(lattice):
    rng = np.random.default_rng(1)
    walk = Walk(quadratic, GAUSSIANS, counted(100, 10, 2), rng, lattice)
    leaves, u, width = branch(walk, cells_of(GAUSSIANS.vertices)), walk.noise[:, 0], 2 * np.sqrt(12)

    def propose(t, x):
        return width * (u[t] + round(x / width - u[t])) if lattice else x + 2 * u[t]

    for leaf, log_p in members_of(leaves, rng):
        path = textbook(log_p, lambda x: 0, walk.start[0, 0], propose, walk.log_v)
        assert leaves.means[leaf] == pytest.approx(quadratic(path[10::2]).mean(), abs=1e-10)


def test_a_rejection_leaf_is_the_ordinary_sample_under_a_true_envelope():
    rng = np.random.default_rng(2)
    pool = draw_pool(quadratic, GAUSSIANS, 150, rng)
    sampler = Rejection(pool, GAUSSIANS.vertices)
    leaves, x = branch(sampler, cells_of(GAUSSIANS.vertices)), pool.points[:, 0]
    for leaf, log_p in members_of(leaves, rng):
        log_chance = sampler.normals @ leaves.vertices(leaf).mean(axis=0) + sampler.offsets + pool.log_v
        assert log_chance.max() <= 1e-12
        assert leaves.means[leaf] == pytest.approx(quadratic(x[pool.log_v < log_chance]).mean(), abs=1e-10)
        # The sample is exactly the draws above some level of density / proposal / v.
        ranked = np.argsort(pool.log_v + PROPOSAL.logpdf(x) - log_p(x))
        assert leaves.means[leaf] == pytest.approx(
            quadratic(x[ranked[: int(leaves.counts[leaf])]]).mean(), abs=1e-10
        )


@pytest.mark.parametrize("credal_set", [cube(1), NORMALS, cube(3), cube(4), OCTAHEDRON])
def test_leaves_fill_the_polytope(credal_set):
    pool = draw_pool(
        quadratic, credal_set, STEPS[credal_set.dimension] * 3 // 4, np.random.default_rng(3), burn_in=0
    )
    leaves = branch(Independence(pool), cells_of(credal_set.vertices))
    assert len(leaves) > 50
    total = sum(volume(leaves.vertices(leaf)) for leaf in range(len(leaves)))
    assert total == pytest.approx(volume(credal_set.vertices), rel=1e-9)


@pytest.mark.parametrize(
    "credal_set",
    [cube(1), NORMALS, cube(3), cube(4), OCTAHEDRON, credal.Poisson((2, 6)), credal.IDM([0, 2, 5])],
)
@given(
    seed=st.integers(0, 10**6), kind=st.sampled_from(["quadratic", "noise", "event"]), thin=st.integers(1, 3)
)
def test_search_equals_enumeration(credal_set, seed, kind, thin):
    rng, cells = np.random.default_rng(seed), cells_of(credal_set.vertices)
    f = {
        "quadratic": quadratic,
        "noise": lambda x: rng.normal(size=len(x)),
        "event": lambda x: 1.0 * (quadratic(x) > 1),
    }[kind]
    pool = draw_pool(f, credal_set, STEPS[credal_set.dimension], rng, burn_in=5, thin=thin)
    least = search(pool, cells)
    assert least.gap == 0
    assert least.value == pytest.approx(branch(Independence(pool), cells).means.min(), abs=1e-10)


def test_search_skips_nearly_every_leaf():
    pool, cells = draw_pool(quadratic, cube(2), 300, np.random.default_rng(0)), cells_of(cube(2).vertices)
    assert search(pool, cells).splits < len(branch(Independence(pool), cells)) / 100


@pytest.mark.parametrize("budget", [{"max_splits": 5}, {"max_megabytes": 0.02}])
def test_a_stopped_search_brackets_the_minimum(budget):
    pool, cells = draw_pool(quadratic, cube(2), 2000, np.random.default_rng(0)), cells_of(cube(2).vertices)
    stopped, exact = search(pool, cells, **budget), search(pool, cells)
    assert stopped.value - stopped.gap <= exact.value < stopped.value


@pytest.mark.parametrize("run", [lambda pool, *a, **k: branch(Independence(pool), *a, **k), search])
@pytest.mark.parametrize("dimension", [2, 4])
def test_memory_stays_under_its_cap(run, dimension):
    rng, cells, cap = np.random.default_rng(0), cells_of(cube(dimension).vertices), 3e6
    pool = draw_pool(lambda x: rng.normal(size=len(x)), cube(dimension), 4000, rng)
    run(pool, cells, max_splits=50)  # compiles
    tracemalloc.start()
    run(pool, cells, max_megabytes=cap / 1e6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cap / 10 < peak < 1.1 * cap


def test_postponing_repeats_the_state_instead_of_splitting():
    pool, cells = draw_pool(quadratic, cube(1), 300, np.random.default_rng(0)), cells_of(cube(1).vertices)
    sizes = [len(branch(Independence(pool), cells, postpone=times)) for times in (0, 1, 300)]
    assert sizes[0] > 2 * sizes[1] > 2 * sizes[2] == 2
    state, values = 0, []
    for t in range(300):  # never splitting, the chain moves only when all members agree
        scores = pool.statistic[[t, state]] @ cube(1).vertices.T + pool.base[[t, state], None]
        state = t if (pool.log_v[t] < scores[0] - scores[1]).all() else state
        values.append(pool.values[state])
    assert branch(Independence(pool), cells, postpone=300).means[0] == pytest.approx(np.mean(values[30:]))


def test_racing_drops_branches_but_keeps_the_least():
    pool, cells = draw_pool(np.ravel, cube(1), 1500, np.random.default_rng(0)), cells_of(cube(1).vertices)
    raced, plain = (branch(Independence(pool), cells, race=race) for race in (True, False))
    assert raced.work < plain.work / 2
    assert raced.means.min() == pytest.approx(plain.means.min(), abs=1e-10)


@pytest.mark.parametrize("credal_set", [credal.Normal((-2, 2), 1), credal.Poisson((2, 6))])
def test_the_curve_is_every_members_chain(credal_set):
    members, means = credal.chain_curve(np.cos, credal_set, n=500, seed=4)
    pool = draw_pool(lambda p: np.cos(credal_set.outcomes(p)), credal_set, 500, np.random.default_rng(4))
    chains = [pool.chain_values(eta).mean() for eta in (members[1:] + members[:-1]) / 2]
    assert len(means) > 50
    assert means == pytest.approx(chains, abs=1e-10)
    assert means.min() == pytest.approx(credal.lower_expectation(np.cos, credal_set, n=500, seed=4).leaf_min)
    with pytest.raises(ValueError, match="one free parameter"):
        credal.chain_curve(np.cos, NORMALS)


def test_a_grid_has_each_point_once():
    assert len(grid_of(cube(1).vertices, 32)) == 33
    assert len(grid_of(NORMALS.vertices, 8)) == 81
