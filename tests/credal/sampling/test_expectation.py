import dataclasses
import json

import numpy as np
import pytest
from scipy import stats

from curiogym import credal
from curiogym.credal.sampling.intervals import chain_mean, lower_limit, upper_limit, weighted_mean
from curiogym.scripts.benchmarks.credal.cases import CASES, NORMALS, cube, quadratic

pytestmark = pytest.mark.filterwarnings("error")
LINE = credal.Normal((-0.5, 0.5), 1)
VARIANTS = [{"method": m} for m in ("branching", "enumeration", "rejection", "importance", "grid", "common")]
VARIANTS += [{"walk": "lattice"}, {"walk": "gaussian"}, {"race": True}, {"thin": 3}]


def shifted(vertices, **options):
    return credal.Natural(lambda x: x, lambda x: -(x**2) / 2, vertices, **options)


def holds(result, exact, width):
    low, high = result.interval
    return low <= exact <= high and low <= result.value <= high and high - low < width


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_every_method_finds_both_ends(options):
    lower, upper = credal.expectation_bounds(lambda x: 3 * x + 1, LINE, n=1500, **options)
    assert holds(lower, -0.5, 1.3)
    assert holds(upper, 2.5, 1.3)
    assert (lower.argmin["mean"], upper.argmax["mean"]) == pytest.approx((-0.5, 0.5), abs=0.05)
    assert (lower.leaf_min, upper.leaf_max) == pytest.approx((-0.5, 2.5), abs=0.6)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_a_set_of_one_member_is_plain_monte_carlo(options):
    assert holds(credal.lower_expectation(np.square, credal.Normal(1, 1), n=1000, **options), 2, 1.3)


def test_intervals_cover_and_values_are_accurate():
    covered, naive = [], []
    for case in CASES.values():
        results = [
            credal.lower_expectation(case.f, case.credal_set, n=600, seed=s, seeded=True) for s in range(40)
        ]
        covered += [r.interval[0] <= case.exact <= r.interval[1] for r in results]
        errors, widths = [r.value - case.exact for r in results], [np.ptp(r.interval) for r in results]
        assert abs(np.mean(errors)) < 0.7 * np.std(errors)
        assert np.median(widths) < 25 * np.std(errors)
        naive += [r.leaf_min <= case.exact <= r.value for r in results]
    assert np.mean(covered) >= 0.94 > 0.5 > np.mean(naive)


@pytest.mark.parametrize("method", ["branching", "importance", "grid"])
def test_an_inner_minimum_is_found(method):
    result = credal.lower_expectation(quadratic, NORMALS, n=20_000, method=method)
    assert result.value == pytest.approx(0.64, abs=0.02)  # the best vertex gives 0.8
    assert result.argmin == pytest.approx({"mean": 0.1, "sd": 0.8}, abs=0.08)


def test_products_name_their_factors():
    credal_set = credal.Product(
        mass=credal.Gamma((1, 2), shape=9), p=credal.IDM([3, 1, 4]), k=credal.Poisson(2)
    )
    result = credal.upper_expectation(lambda x: x["mass"] * x["p"][:, 1] + x["k"], credal_set, n=3000)
    assert holds(result, 2 * 0.3 + 2, 0.5)
    assert result.argmax["mass"]["mean"] > 1.7
    assert json.loads(json.dumps(dataclasses.asdict(result)))["parameters"]["k"] == {"rate": pytest.approx(2)}


def test_a_category_never_seen():
    lower, upper = credal.expectation_bounds(lambda p: p, credal.IDM(0, 10))
    assert (lower.value, upper.value) == pytest.approx((0, 2 / 12), abs=0.008)
    assert 0 <= lower.value < 1e-3


@pytest.mark.parametrize("options", [{}, {"walk": "lattice"}], ids=str)
def test_own_family_is_never_evaluated_off_its_support(options):
    def mean(x):
        assert (x > 0).all()
        return x

    gammas = credal.Natural(
        np.log, lambda x: np.where(x > 0, -x, -np.inf), [1, 2], stats.laplace(2, 2), start=2
    )
    assert holds(credal.lower_expectation(mean, gammas, **options), 2, 0.8)


def test_a_walk_visits_counts():
    assert holds(credal.upper_expectation(lambda k: k, credal.Poisson((0.5, 1.5)), walk="lattice"), 1.5, 0.5)


def test_all_branches_and_both_ends_share_the_evaluations():
    sizes = []
    bounds = credal.expectation_bounds(lambda x: sizes.append(len(x)) or x, NORMALS, n=1000)
    assert sizes == [1000, 250, 250]
    assert bounds.upper.n_evals == 1500


def test_the_lattice_shares_evaluations_and_the_gaussian_walk_cannot():
    lattice, gaussian = (
        credal.lower_expectation(quadratic, LINE, n=1000, walk=w) for w in ("lattice", "gaussian")
    )
    assert lattice.n_evals < 1250 < gaussian.n_evals / 10


def test_common_numbers_shift_the_whole_sample():
    lower, upper = credal.expectation_bounds(
        lambda x, seeds: x + seeds % 7, LINE, method="common", seeded=True
    )
    assert upper.value - lower.value == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("method", ["branching", "importance"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_do_not_matter(method, scale, offset):
    plain = credal.lower_expectation(quadratic, NORMALS, method=method)
    moved = credal.lower_expectation(lambda x: scale * quadratic(x) + offset, NORMALS, method=method)
    restored = (np.array([moved.value, moved.leaf_min, *moved.interval]) - offset) / scale
    assert restored == pytest.approx([plain.value, plain.leaf_min, *plain.interval], abs=1e-5)


def test_a_function_may_overwrite_its_argument():
    wide = shifted([-0.5, 0.5], start=0)
    results = [
        credal.lower_expectation(f, wide, n=1000, walk="lattice")
        for f in (np.square, lambda x: np.square(x, out=x))
    ]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("f", "credal_set", "options", "problem"),
    [
        (np.cos, shifted([-6, 6], proposal=stats.norm()), {}, "too narrow"),
        (np.square, shifted([-0.5, 0.5], proposal=stats.norm(0, 0.55)), {"n": 50_000}, "too narrow"),
        (np.cos, credal.Normal((0, 2000), 1), {"n": 30_000, "method": "grid"}, "effective sample"),
        (quadratic, NORMALS, {"n": 80}, "effective sample"),
        (quadratic, LINE, {"walk": "gaussian", "step": 1e-3, "n": 500}, "effective sample"),
        (quadratic, credal.Normal((-4, 4), 1), {"method": "rejection", "n": 500}, "effective sample"),
        (quadratic, NORMALS, {"max_splits": 3}, "budget"),
        (quadratic, NORMALS, {"max_megabytes": 0.01}, "budget"),
        (quadratic, NORMALS, {"max_splits": 3, "method": "enumeration"}, "budget"),
        (quadratic, NORMALS, {"max_megabytes": 2, "walk": "lattice", "n": 500}, "budget"),
        (quadratic, LINE, {"postpone": 1}, "biased"),
        (lambda x: np.full(len(x), 0.1), NORMALS, {}, "every value was the same"),
    ],
)
def test_doubtful_results_say_so(f, credal_set, options, problem):
    with pytest.warns(credal.ConvergenceWarning) as caught:
        result = credal.lower_expectation(f, credal_set, **options)
    assert not result.converged
    assert [str(warning.message) for warning in caught] == list(result.problems)
    assert problem in str(result).partition("NOT CONVERGED")[2]
    if problem == "too narrow":
        assert result.interval[0] == -np.inf


def test_numpy_scalars_are_taken_as_they_are():
    given = {"n": np.int32(500), "seed": np.uint64(2**63 + 1), "step": np.float32(0.5), "race": np.True_}
    assert credal.Settings(**given) == credal.Settings(n=500, seed=2**63 + 1, step=0.5, race=True)


def test_the_tuning_constants_can_be_changed():
    assert credal.lower_expectation(quadratic, LINE, n=1000, holdout=0.5).n_evals == 1500
    assert credal.lower_expectation(quadratic, NORMALS, n=80, min_ess=10, min_variance_draws=0).converged
    coarse = credal.lower_expectation(quadratic, LINE, method="grid", grid_steps=(1,) * 5)
    assert abs(coarse.argmin["mean"]) == pytest.approx(0.5)  # a vertex, though the minimum is at 0.1
    assert credal.lower_expectation(quadratic, LINE, min_interval_ess=10**6).interval[0] == -np.inf


def test_a_wide_enough_proposal_passes():
    assert holds(
        credal.lower_expectation(np.cos, shifted([-6, 6], proposal=stats.norm(0, 5))), -np.exp(-0.5), 0.3
    )


def test_a_spent_budget_widens_the_interval():
    full = credal.lower_expectation(quadratic, NORMALS)
    with pytest.warns(credal.ConvergenceWarning):
        short = credal.lower_expectation(quadratic, NORMALS, max_splits=3)
    assert short.interval[0] < short.leaf_min - short.gap < full.interval[0]


def test_many_dimensions_are_refused_before_any_evaluation_and_importance_takes_them():
    with pytest.raises(ValueError, match=r"6 free parameters.*importance"):
        credal.lower_expectation(pytest.fail, cube(6))
    assert holds(
        credal.lower_expectation(lambda x: sum(x.values()), cube(6), method="importance", n=5000), -3, 1
    )


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda x: np.where(x > 2, np.nan, x), {}, r"non-finite value nan at the outcome \[[2-9]"),
        (lambda x: x + np.inf, {}, "non-finite value inf"),
        (np.mean, {}, "one number per outcome"),
        (quadratic, {"method": "snis"}, "method\n.*branching"),
        (quadratic, {"method": "grid", "race": True}, "apply to the branching chain"),
        (quadratic, {"n": 10}, "must be 50 to"),
        (quadratic, {"n": 10**9}, "must be 50 to"),
        (quadratic, {"n": 100.5}, r"\nn\n.*integer"),
        (quadratic, {"thin": 0}, "thin\n.*greater than 0"),
        (quadratic, {"stpe": 1}, "stpe"),
    ],
)
def test_bad_input_is_refused(f, options, message):
    with pytest.raises(ValueError, match=message):
        credal.lower_expectation(f, NORMALS, **options)


@pytest.mark.parametrize("successes", [0, 1, 17, 49, 50])
def test_intervals_of_events_are_clopper_pearson(successes):
    mean = weighted_mean(1.0 * (np.arange(50) < successes))
    exact = stats.binomtest(successes, 50).proportion_ci()
    assert (lower_limit(mean, 0, 1), upper_limit(mean, 0, 1)) == pytest.approx(exact, abs=1e-8)


def test_a_chain_is_worth_fewer_draws_than_it_has():
    values = np.repeat(np.random.default_rng(0).normal(size=2000), 10)
    assert 1000 < chain_mean(values).size < 4000
