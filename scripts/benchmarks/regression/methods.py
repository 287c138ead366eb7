"""The methods compared. Each fits the training rows, and returns a function that answers for test rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from ....curiosity import CDRMRegressor
from ....curiosity.estimators import DeepEnsemble

COVERAGE = 0.9


class Answer(NamedTuple):
    """For each test row: the prediction, the interval, and the log density of the truth, if there is one."""

    prediction: np.ndarray
    low: np.ndarray
    high: np.ndarray
    log_prob: np.ndarray | None = None


Fitted = Callable[[np.ndarray, np.ndarray], Answer]


def _gaussian(mean: np.ndarray, sd: np.ndarray, y: np.ndarray) -> Answer:
    low, high = norm.interval(COVERAGE, mean, sd)
    return Answer(mean, low, high, norm.logpdf(y, mean, sd))


def cdrm(x: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    model = CDRMRegressor(random_state=seed).fit(x, y)
    return lambda x, y: Answer(model.predict(x), *model.predict_interval(x, COVERAGE), model.log_prob(x, y))


def ngboost(x: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    """Chooses up to 2,000 stages on a fifth of the rows, and then fits them all."""
    from ngboost import NGBRegressor

    make = partial(NGBRegressor, random_state=seed, verbose=False)
    x_used, x_held, y_used, y_held = train_test_split(x, y, test_size=0.2, random_state=seed)
    trial = make(n_estimators=2000).fit(x_used, y_used, x_held, y_held, early_stopping_rounds=50)
    model = make(n_estimators=trial.best_val_loss_itr + 1).fit(x, y)
    return lambda x, y: _gaussian(model.predict(x), model.pred_dist(x).scale, y)


def ensemble(x: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    """Five Gaussian networks with one layer of 50, for 40 epochs in batches of 100 each."""
    steps = 40 * len(y) // 100
    model = DeepEnsemble(seed, hidden=(50,), draws=5, batch_size=500, fit_steps=steps, learning_rate=0.1)
    model.fit(x, y)

    def answer(x: np.ndarray, y: np.ndarray) -> Answer:
        estimate = model.predict(x)
        disagreement = model.data.scale[-1] * estimate.epistemic / (1 - estimate.epistemic)
        return _gaussian(estimate.prediction, np.hypot(estimate.aleatoric, disagreement), y)

    return answer


def mapie(booster: Any, x: np.ndarray, y: np.ndarray, seed: int) -> Fitted:
    """CV+ on five folds."""
    from mapie.regression import CrossConformalRegressor

    model = CrossConformalRegressor(booster(random_state=seed), COVERAGE, cv=5, random_state=seed)
    model.fit_conformalize(x, y)

    def answer(x: np.ndarray, y: np.ndarray) -> Answer:
        prediction, bounds = model.predict_interval(x)
        return Answer(prediction, bounds[:, 0, 0], bounds[:, 1, 0])

    return answer


METHODS: dict[str, Callable[[np.ndarray, np.ndarray, int], Fitted]] = {
    "cdrm": cdrm,
    "ngboost": ngboost,
    "ensemble": ensemble,
    "mapie": partial(mapie, GradientBoostingRegressor),
    "mapie-hist": partial(mapie, HistGradientBoostingRegressor),
}
