"""Intervals on values that mislead a sample mean, with their range and without."""

import numpy as np
import pytest
from scipy import stats

from curiogym import credal
from curiogym.credal.sampling.intervals import betting_limit, margin, weighted_mean
from curiogym.scripts.benchmarks.credal.cases import NORMALS, quadratic
from curiogym.scripts.benchmarks.credal.tails import TAILS, UNIT, coverage

pytestmark = pytest.mark.filterwarnings("ignore::curiogym.credal.ConvergenceWarning")


@pytest.mark.parametrize("chance", [0.02, 0.3, 0.9, 0.98])
def test_the_betting_limit_holds_at_its_level_where_the_normal_one_does_not(chance):
    successes = np.arange(101)
    samples = [1.0 * (np.arange(100) < k) for k in successes]
    limits = np.array([betting_limit(sample, np.ones(100)) for sample in samples])
    chances = stats.binom.pmf(successes, 100, chance)
    assert chances @ (limits > chance) <= 0.025
    assert chances @ limits > chance - 0.17
    if chance > 0.5:
        assert chances @ [x.mean() - 1.96 * x.std() / 10 > chance for x in samples] > 0.05


@pytest.mark.parametrize("name", ["rare catastrophe", "rare jackpot", "near-constant"])
def test_a_range_allows_for_values_never_seen(name):
    case, return_range = TAILS[name]
    stated = coverage(case, 20, n=300, return_range=return_range)
    assert stated["held"] >= 0.95 > 0.6 > coverage(case, 20, n=300)["held"]
    assert stated["converged"] == 1
    assert stated["width"] < 0.1 * np.ptp(return_range)


def test_a_range_allows_for_the_largest_weights():
    case, return_range = TAILS["catastrophe in a corner"]
    assert coverage(case, 10, n=400, method="importance", return_range=return_range)["held"] == 1


def test_the_low_end_covers_members_other_than_the_one_found():
    # This grid tries only the vertices, whose least mean is 0.8. The least of all is 0.64.
    options = {"method": "grid", "grid_steps": (1,) * 5, "n": 10_000, "return_range": (0, np.inf)}
    result = credal.lower_expectation(quadratic, NORMALS, **options)
    assert 0.55 < result.interval[0] < 0.64 < 0.75 < result.value < result.interval[1] == np.inf


@pytest.mark.parametrize("options", [{}, {"method": "common"}, {"method": "rejection"}], ids=str)
def test_every_method_takes_a_range_at_both_ends(options):
    lower, upper = credal.expectation_bounds(lambda x: x, UNIT, n=600, return_range=(0, 1), **options)
    assert 0.14 < lower.interval[0] < 0.2 < lower.interval[1] < 0.29
    assert 0.71 < upper.interval[0] < 0.8 < upper.interval[1] < 0.86


def test_further_draws_go_to_the_worst_member_and_sharpen_the_result():
    batches = []
    few, many = (
        credal.lower_expectation(
            lambda x: batches.append(x) or x, UNIT, n=300, holdout=h, return_range=(0, 1)
        )
        for h in (0.1, 20)
    )
    assert (batches[-2].mean(), batches[-1].mean()) == pytest.approx((0.5, 0.9 * 0.2 + 0.1 * 0.5), abs=0.04)
    assert many.value == pytest.approx(0.2, abs=0.006)
    assert np.ptp(many.interval) < np.ptp(few.interval) / 4


@pytest.mark.parametrize("options", [{}, {"method": "importance"}, {"method": "common"}], ids=str)
@pytest.mark.parametrize("name", ["Pareto cost", "lognormal cost"])
def test_a_heavy_tail_is_not_called_converged(name, options):
    assert coverage(TAILS[name][0], 20, n=1000, **options)["converged"] <= 0.1
    assert coverage(TAILS["coin"][0], 5, n=1000, **options)["converged"] == 1


@pytest.mark.parametrize("constant", [0, 1, 7.5])
def test_no_constant_is_taken_for_an_end_of_a_range(constant):
    def result(**options):
        return credal.upper_expectation(lambda x: constant + 0 * x, NORMALS, n=500, **options)

    assert not result().converged
    assert "with no return_range" in str(result())
    assert (stated := result(return_range=(0, 10))).converged
    assert stated.interval[1] > constant + 0.01 * (10 - constant)


def test_with_no_event_seen_the_margin_is_wilsons_and_with_many_the_normal_one():
    assert margin(weighted_mean(np.zeros(1000)), 1) == pytest.approx(1.96**2 / 1000, rel=1e-3)
    assert margin(weighted_mean(np.arange(10**6) % 2.0), 1) == pytest.approx(1.96 * 0.5e-3, rel=1e-2)


@pytest.mark.parametrize(
    ("return_range", "message"),
    [
        ((0, 0.5), "leaves out the value 0.[5-9]"),
        ((1, 0), "low < high"),
        ((0, np.nan), "low < high"),
        (1, "tuple"),
    ],
)
def test_a_wrong_range_is_refused(return_range, message):
    with pytest.raises(ValueError, match=message):
        credal.lower_expectation(lambda x: x, UNIT, return_range=return_range)


def test_rounding_does_not_leave_the_range():
    total = float(np.full(10, 0.1, np.float32).cumsum()[-1])
    assert credal.lower_expectation(lambda x: total + 0 * x, UNIT, return_range=(0, 1)).value == 1 < total


def test_masked_numbers_are_never_counted():
    returns = np.ma.array([1, 1, 1, 0, 9, np.nan], mask=[0, 0, 0, 1, 1, 1])
    assert credal.logged_return_bounds(returns, (0, 1))[:2] == pytest.approx((0.6, 1))
    with pytest.raises(ValueError, match="unmasked"):
        credal.logged_return_bounds(returns[3:], (0, 1))
    with pytest.raises(ValueError, match="masked"):
        credal.lower_expectation(np.ma.log, NORMALS)
    with pytest.raises(ValueError, match="finite counts"):
        credal.IDM(returns[:5])
