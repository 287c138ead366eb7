"""Any uncertainty estimator as a bonus."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common.arrays import Array
from ..common.estimator import Estimator
from ..common.names import look_up
from ..encoding.problem import Problem
from ..estimators import ESTIMATORS
from ..transitions import Transitions
from .bonus import BuiltInBonus


def _query(batch: Transitions) -> Array:
    return np.concatenate((batch.obs, batch.action), axis=1)


class EstimatorBonus(BuiltInBonus):
    """The epistemic uncertainty of an estimator that learns s' - s from s and a. It is 1 before any data.

    Args:
        estimator: A key of `ESTIMATORS`, or an `Estimator`.
        **settings: For the constructor of a named estimator.
    """

    state_keys = ("estimator",)

    def __init__(self, estimator: str | Estimator = "ensemble", **settings: Any) -> None:
        if isinstance(estimator, str):
            look_up("estimator", estimator, ESTIMATORS)
        elif settings:
            raise ValueError(f"{', '.join(settings)} cannot be set on an estimator that is already built")
        self.choice, self.settings = estimator, settings

    def setup(self, problem: Problem) -> None:
        if isinstance(self.choice, str):
            self.estimator = ESTIMATORS[self.choice](**{"seed": problem.rng, **self.settings})
        else:
            self.estimator = self.choice

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        epistemic, aleatoric = np.ones(len(batch)), np.zeros(len(batch))
        if self.estimator.x_shape is not None:
            estimate = self.estimator.predict(_query(batch))
            epistemic, aleatoric = estimate.epistemic, np.nan_to_num(estimate.aleatoric)
        return epistemic, {"epistemic": epistemic, "aleatoric": aleatoric}

    def score(self, batch: Transitions) -> Array:
        return self.assess(batch)[0]

    def update(self, batch: Transitions) -> Mapping[str, float]:
        self.estimator.partial_fit(_query(batch), batch.next_obs - batch.obs)
        return {}

    def recall(self, history: Transitions) -> None:
        self.update(history)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"settings": json.dumps(self.settings, default=str, sort_keys=True)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["settings"] not in (None, here := json.dumps(self.settings, default=str, sort_keys=True)):
            raise ValueError(f"its estimator has the settings {state['settings']} where this has {here}")
        super().load_state_dict(state)
