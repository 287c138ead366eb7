"""One contract for every estimator, and the baselines against independent references."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from curiogym.curiosity import CDRM, ESTIMATORS
from curiogym.curiosity.common import attributes
from curiogym.curiosity.estimators import (
    BayesianNetwork,
    Bins,
    DeepEnsemble,
    GaussianProcess,
    MCDropout,
    NearestNeighbours,
)
from curiogym.envs.datasets import TOY_NOISE, toy

every_estimator = pytest.mark.parametrize("name", [*ESTIMATORS, "paper"])


def make(name, seed=0, steps=3):
    if name in ("bins", "knn"):
        return ESTIMATORS[name](seed=seed)
    if name == "gp":
        return GaussianProcess(seed, fit_steps=min(steps, 40), stream_steps=2, points=300, batch_size=128)
    small = {"fit_steps": steps, "stream_steps": 2, "hidden": (32, 32), "batch_size": 128}
    if name == "paper":
        chains = {"samples": 8, "steps": 2, "step_size": 0.1, "noise": 0.01}
        return CDRM(seed, "paper", alpha=0.1, negatives=chains, inference=chains, **small)
    return ESTIMATORS[name](seed=seed, **small)


def rows(n=100, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, 2))
    return x, np.c_[x.sum(1), rng.normal(size=n), x[:, 0] ** 2]


def answers(model, x):
    estimate = model.predict(x)
    return np.c_[estimate.epistemic, estimate.prediction, estimate.aleatoric_per_output]


@every_estimator
def test_shapes_and_ranges(name):
    x, y = rows()
    estimate = make(name).fit(x, y).predict(x[:7])
    assert estimate.prediction.shape == estimate.aleatoric_per_output.shape == (7, 3)
    assert np.isfinite(estimate.prediction).all()
    assert ((estimate.epistemic >= 0) & (estimate.epistemic < 1)).all()
    np.testing.assert_allclose(estimate.aleatoric**2, np.mean(estimate.aleatoric_per_output**2, axis=1))
    flat = make(name).fit(x[:, 0].tolist(), y[:, 0]).predict([0.5, 1e30])
    assert flat.prediction.shape == flat.epistemic.shape == flat.aleatoric.shape == (2,)
    assert np.isfinite(flat.epistemic).all()


@every_estimator
def test_the_seed_alone_decides_and_queries_change_nothing(name):
    x, y = rows()
    torch_state = torch.get_rng_state()
    model = make(name).fit(x, y)
    first = answers(model, x[:9])
    np.testing.assert_allclose(answers(model, x[4:9]), first[4:], atol=1e-3)
    np.testing.assert_array_equal(answers(model, x[:9]), first)
    np.testing.assert_array_equal(answers(model.fit(y, x).fit(x, y), x[:9]), first)
    assert name in ("bins", "knn") or not np.array_equal(answers(make(name, 1).fit(x, y), x[:9]), first)
    assert torch.equal(torch.get_rng_state(), torch_state)


@every_estimator
def test_units_and_offsets_do_not_matter(name):
    x, y = rows()
    x_unit, y_unit = np.array([2.0**-20, 2.0**30]), np.array([2.0**20, 1, 2.0**-20])
    plain = make(name).fit(x, y).predict(x[:9])
    moved = make(name).fit((x + 4096) * x_unit, (y - 4096) * y_unit).predict((x[:9] + 4096) * x_unit)
    np.testing.assert_allclose(moved.prediction / y_unit + 4096, plain.prediction, atol=1e-3)
    np.testing.assert_allclose(moved.aleatoric_per_output / y_unit, plain.aleatoric_per_output, atol=1e-3)
    np.testing.assert_allclose(moved.epistemic, plain.epistemic, atol=1e-3)


@every_estimator
@pytest.mark.parametrize("distinct", [1, 2, 10])
def test_ten_rows_with_duplicates_and_constant_columns(name, distinct):
    x = np.c_[np.arange(10) % distinct, np.full(10, 0.1)]
    estimate = make(name).fit(x, x).predict(x)
    assert np.isfinite(estimate.prediction).all()
    np.testing.assert_allclose(estimate.prediction[:, 1], 0.1)
    np.testing.assert_allclose(estimate.aleatoric_per_output[:, 1], 0, atol=1e-12)


@every_estimator
def test_a_loaded_model_goes_on_as_the_saved_one(name, tmp_path):
    x, y = rows()
    model = make(name, np.random.default_rng(3)).partial_fit(x[:1], y[:1]).partial_fit(x[:60], y[:60])
    before = answers(model, x[:5])
    model.save(tmp_path / "model.pt")
    loaded = type(model).load(tmp_path / "model.pt")
    np.testing.assert_array_equal(answers(loaded, x[:5]), before)
    after, again = (answers(each.partial_fit(x[60:], y[60:]), x[:5]) for each in (model, loaded))
    np.testing.assert_array_equal(again, after)
    assert not np.array_equal(after, before)


def test_restoring_leaves_a_shared_generator_as_it_was_saved():
    def owner():
        rng = np.random.default_rng(0)
        return {"rng": rng, "model": make("ensemble", rng)}

    saved = owner()
    saved["model"].fit(*rows())
    restored = attributes.restore(owner(), attributes.snapshot(saved))
    assert restored["model"].rng is restored["rng"]
    assert restored["rng"].random() == saved["rng"].random()


def test_settings_that_are_numpy_scalars_can_be_saved(tmp_path):
    CDRM(np.int64(1), bumps=np.int64(2), alpha=np.float32(0.25)).save(tmp_path / "model.pt")
    loaded = CDRM.load(tmp_path / "model.pt")
    assert (loaded.seed, loaded.settings.bumps, loaded.settings.alpha) == (1, 2, 0.25)


def test_a_file_of_another_kind_is_refused(tmp_path):
    Bins().save(tmp_path / "bins.pt")
    assert Bins.load(tmp_path / "bins.pt").x_shape is None
    with pytest.raises(ValueError, match="not a CDRM checkpoint"):
        CDRM.load(tmp_path / "bins.pt")


@pytest.mark.parametrize("name", ["cdrm", "knn", "gp"])
def test_a_stream_needs_bounded_memory(name, tmp_path):
    model, sizes = make(name), []
    for seed in range(3):
        model.partial_fit(*rows(35_000, seed)).save(tmp_path / "model.pt")
        sizes.append((tmp_path / "model.pt").stat().st_size)
    assert max(sizes) < 1.01 * min(sizes)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_learns_the_curve_and_where_the_noise_is(name):
    data = toy()
    estimate = make(name, steps=400).fit(data.x, data.y).predict(data.queries)
    assert np.median(abs(estimate.prediction - data.expected)[data.clean]) < 0.06
    assert np.nanmedian(estimate.aleatoric[data.clean]) < TOY_NOISE / 2
    assert np.nanmedian(estimate.aleatoric[data.noisy]) == pytest.approx(TOY_NOISE, rel=0.35)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[0, 1], [np.nan, 2]], [1, 2], "x holds NaN or infinity, first in row 1"),
        ([[0, 1], [1, 2]], [np.inf, 2], "y holds NaN or infinity, first in row 0"),
        (np.ma.array([[0, 1], [1, 2]], mask=[[0, 0], [1, 0]]), [1, 2], "x holds NaN.*row 1.*masked"),
        ([[0, 1], [1, 2]], np.array([1, "NaT"], "timedelta64[s]"), "y holds NaN.*row 1.*NaT"),
        ([[0, 1], [1, 2]], [1, 2j], "complex"),
        ([], [], "at least one row"),
        ([[0, 1], [1]], [1, 2], "rectangular array of numbers"),
        ([["a", "b"]], [1], "rectangular array of numbers"),
        ([[0, 1], [1, 2]], [1, 2, 3], "x has 2 rows but y has 3"),
    ],
)
def test_bad_data_are_named_and_cost_nothing(x, y, message):
    model = NearestNeighbours().fit([[0, 0], [1, 1]], [4, 6])
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            learn(x, y)
    assert model.predict([[0, 0]]).prediction == pytest.approx([5])


def test_the_columns_of_data_frames_are_matched_by_name(tmp_path):
    x, y = (pd.DataFrame(part, columns=list("abc")[: part.shape[1]]) for part in rows())
    NearestNeighbours().fit(x, y).save(tmp_path / "model.pt")
    straight, swapped = (NearestNeighbours.load(tmp_path / "model.pt") for _ in range(2))
    straight.partial_fit(x, y)
    swapped.partial_fit(x[["b", "a"]], y[["c", "a", "b"]])
    np.testing.assert_array_equal(answers(swapped, x[["b", "a"]]), answers(straight, x.to_numpy()))
    with pytest.raises(ValueError, match=r"columns \('a', 'z'\), but the model was fitted on \('a', 'b'\)"):
        straight.predict(x.rename(columns={"b": "z"}))


def test_dates_mean_the_same_at_any_resolution():
    days = np.arange("2020-01-01", "2020-03-01", dtype="datetime64[D]")
    model = NearestNeighbours(neighbours=1).fit(days, np.arange(60))
    assert model.predict(days[[7]].astype("datetime64[ns]")).prediction == pytest.approx([7], abs=1e-4)


def test_bad_queries_and_settings_are_named():
    with pytest.raises(RuntimeError, match="not fitted"):
        Bins().predict([1])
    with pytest.raises(ValueError, match=r"shape \(3,\), but the model was fitted on \(2,\)"):
        Bins().fit(*rows()).predict(np.zeros((1, 3)))
    with pytest.raises(ValueError, match="members must be greater than or equal to 1"):
        DeepEnsemble(members=0)
    with pytest.raises(ValueError, match="rate must be less than 1"):
        MCDropout(rate=1.0)


def test_the_gaussian_process_matches_scikit_learn():
    x, y = rows()
    queries = rows(20, 1)[0] * 2
    model = GaussianProcess(0, fit_steps=20).fit(x, y[:, 0])
    lengths, noise = model.kernel.log_lengths.exp().tolist(), model.kernel.log_noise.exp().item() + 1e-6
    reference = GaussianProcessRegressor(
        RBF(lengths * x.std(0)), alpha=noise, optimizer=None, normalize_y=True
    )
    mean, spread = reference.fit(x - x.mean(0), y[:, 0]).predict(queries - x.mean(0), return_std=True)
    estimate, sd = model.predict(queries), spread / y[:, 0].std()
    np.testing.assert_allclose(estimate.prediction, mean.clip(y[:, 0].min(), y[:, 0].max()), atol=1e-4)
    np.testing.assert_allclose(estimate.epistemic, sd / (1 + sd), atol=1e-4)


def test_neighbours_match_a_full_search():
    (x, y), queries = rows(), rows(1500, 1)[0]
    nearest = cdist(queries / x.std(0), x / x.std(0)).argsort(1)[:, :10]
    estimate = NearestNeighbours(neighbours=10).fit(x, y).predict(queries)
    np.testing.assert_allclose(estimate.prediction, y[nearest].mean(1), atol=1e-5)
    np.testing.assert_allclose(estimate.aleatoric_per_output, y[nearest].std(1), atol=1e-5)


def test_bins_count_flags_not_rows():
    x, y = [0, 0, 0, 0, 3, 3], [0, 4, 4, 4, 1.5, 1.5]
    estimate = Bins(rows_per_cell=2.0, output_bins=4).fit(x, y).predict([0.5, 1.5, 2.5, 9])
    np.testing.assert_allclose(estimate.prediction, [3.5, np.nan, 1.5, np.nan], atol=1e-6)
    np.testing.assert_allclose(estimate.aleatoric, [1.5, np.nan, 0, np.nan], atol=1e-6)
    np.testing.assert_allclose(estimate.epistemic, [1 / 3, 1, 1 / (1 + 2**0.5), 1])


def test_the_bayesian_divergence_matches_torch():
    belief, normal = BayesianNetwork(0, fit_steps=3).fit(*rows()).network, torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(belief.flat, belief.log_spread.exp()), normal(0, 1))
    torch.testing.assert_close(belief.divergence(), expected.sum())
