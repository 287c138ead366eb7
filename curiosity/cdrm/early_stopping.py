"""Fits a small data set without memorising its noise: held-out rows choose the model and its steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.arrays import Array
from .neighbours import assign_folds, originals
from .settings import CDRMSettings
from .trend import Trend

MIN_ROWS = 10
MARGIN = 0.25
"""The log likelihood by which a plain mixture must beat one on a trend, which is steadier across seeds."""


@dataclass(frozen=True)
class Plan:
    """Train on `outputs` for `steps`. With a fitted `trend`, they are its held-out residuals."""

    outputs: Array
    steps: int
    trend: Trend


def _sure_gain(scores: Array, baseline: Array) -> float:
    """The mean gain less its standard error, so that a few lucky rows decide nothing."""
    gains = scores - baseline
    return float(gains.mean() - gains.std() / len(gains) ** 0.5)


def _try_out(model: Any, x: Array, y: Array, folds: Array, residuals: bool = False) -> tuple[int, Array]:
    """Trains a new `CDRM` on three quarters of the folds, until the others have long stopped gaining.

    Returns:
        The steps for a fit on all the rows, and the held-out rows' log likelihoods at the best step.
    """
    held, most = folds % 4 == 0, model.settings.fit_steps
    rows, held_rows = model.remember(x[~held], y[~held]), np.hstack([x, y])[held][:4096]
    if residuals:
        model.head.ignore_inputs()
    done, best, scores = 0, 0, {0: model.head.log_likelihood(held_rows)}
    while 2 * done < most and done <= 2 * best + 50:
        steps = min(max(5, done // 3), most // 2 + 1 - done)
        model.train(rows, steps)
        done += steps
        scores[done] = model.head.log_likelihood(held_rows)
        best = max(scores, key=lambda step: _sure_gain(scores[step], scores[0]))
    # The real fit's learning rate falls to 0, so on average it is half of this one's.
    return min(2 * best, most), scores[best]


def plan_fit(
    new_model: Callable[[], Any],
    x: Array,
    y: Array,
    settings: CDRMSettings,
    is_table: bool,
    rng: np.random.Generator,
) -> Plan:
    """All of `fit_steps` on `y` itself, unless the data are small or `settings` ask for a trend.

    Args:
        new_model: Makes an untrained `CDRM`.
        x: The inputs.
        y: The outputs.
        settings: The model's.
        is_table: Whether a trend can be fitted.
        rng: For the folds and the trend.
    """
    groups, wanted, steps = originals(x, y), is_table and settings.cross_validate, settings.fit_steps
    most = min(steps * settings.batch_size / settings.safe_passes, settings.dense_rows * x.shape[1] ** 2)
    if not (len(x) > 1 if wanted else MIN_ROWS <= groups.max() + 1 < most):
        return Plan(y, steps, Trend())
    folds = assign_folds(groups, rng)
    plain_steps, plain_scores = (0, np.zeros(0)) if wanted else _try_out(new_model(), x, y, folds)
    if wanted is not False:
        residuals = (trend := Trend()).fit(x, y, folds, steps // 2 + 1, rng)
        steps, scores = _try_out(new_model(), x, residuals, folds, residuals=True)
        if wanted or _sure_gain(plain_scores, scores) < MARGIN:
            return Plan(residuals, steps, trend)
    return Plan(y, plain_steps, Trend())
