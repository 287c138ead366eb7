"""The reward that a task pays for nothing in particular: a constant, the actions' costs, and noise."""

import math

import numpy as np

from ..common.arrays import Array
from ..common.compiled import jit
from ..common.state import Stateful

HORIZON = 100
"""The steps that a learner is taken to look ahead, as at a discount of 0.99."""
MAX_ACTIONS = 64
"""Beyond this many, the first steps are too few to show each action's own cost."""


@jit()
def action_terms(actions: Array) -> Array:
    """What an action's cost may be linear in: a constant, three norms, and the action itself."""
    terms = np.zeros((len(actions), 4 + min(actions.shape[1], MAX_ACTIONS)))
    for row in range(len(actions)):
        for i in range(actions.shape[1]):
            terms[row, 1] += abs(actions[row, i])
            terms[row, 2] += np.float64(actions[row, i]) ** 2
            if i < MAX_ACTIONS:
                terms[row, 4 + i] = actions[row, i]
        terms[row, 0], terms[row, 3] = 1, math.sqrt(terms[row, 2])
    return terms


@jit()
def _excess(
    rewards: Array, terms: Array, terminated: Array, coefficients: Array, cap: float, best: float
) -> Array:
    excess = rewards.copy()
    for row in range(len(rewards)):
        usual = 0.0
        for i in range(len(coefficients)):
            usual += terms[row, i] * coefficients[i]
        excess[row] -= usual + HORIZON * best if terminated[row] else min(usual, cap)
    return excess


def _median_regression(terms: Array, values: Array) -> Array:
    """Least absolute deviations, by reweighted least squares. A rare reward or penalty does not move it."""
    weights, tolerance = np.ones(len(values)), 1e-9 * abs(values).mean() or 1.0
    for _ in range(20):
        coefficients = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        weights = np.maximum(abs(values - terms @ coefficients), tolerance) ** -0.5
    return coefficients


class RewardBaseline(Stateful):
    """The median reward of each action, before the agent has learned.

    Attributes:
        coefficients: Of `action_terms`.
        noise: The standard deviation of the rest, as far as it changes from one step to the next.
        cost: The standard deviation of the actions' costs.
        best: What the best action pays, and so what each step after an episode's end forgoes.
        cap: A reward above this is never usual. It is 0, unless a positive reward comes whatever happens.
    """

    state_keys = ("coefficients", "noise", "cost", "best", "cap")

    def __init__(self) -> None:
        self.coefficients = np.zeros(0)
        self.noise = self.cost = self.best = self.cap = 0.0

    def fit(self, rewards: Array, terms: Array, envs: Array) -> None:
        self.coefficients = _median_regression(terms, rewards)
        usual = terms @ self.coefficients
        jitter = abs(np.diff((rewards - usual)[np.argsort(envs, kind="stable")]))
        # The difference of two standard normals has its upper quartile at 1.63. The floor covers rounding.
        self.noise = float(max(np.quantile(jitter, 0.75) / 1.63, 1e-3 * abs(rewards).mean()))
        self.cost, self.cap = float(np.minimum(usual, 0).std()), float(max(usual.min(), 0))
        self.best = float(usual.max()) if abs(usual.max()) > self.noise else 0.0

    def excess(self, rewards: Array, terms: Array, terminated: Array) -> Array:
        """How much more than usual each step paid. An episode's end pays 0 from then on."""
        return _excess(rewards, terms, terminated, self.coefficients, self.cap, self.best)
