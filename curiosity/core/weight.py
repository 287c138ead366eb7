"""The default weight of the bonus: it leads until the task pays for something, and then gives way."""

import math
from typing import Any

import numpy as np

from ..common.arrays import Array
from ..common.compiled import jit
from ..common.state import Stateful
from .baseline import HORIZON, RewardBaseline, action_terms

FIRST_FIT, LAST_FIT = 256, 2048
"""The baseline is fitted after so many steps, and again each time that their number has doubled."""
THRESHOLD = 12.0
"""Of the CUSUM test, in standard deviations of the noise. Its slack is one of them."""
WINDOW = 2048
"""Gains are counted over about this many of the latest steps."""
COST_RATIO = 10.0
"""The bonus starts this many times as large as the actions' costs, which would teach standing still."""


@jit()
def _cusum(excess: Array, envs: Array, noise: float, sums: Array) -> tuple[int, float]:
    """Page's test for a rise in each env's rewards. Gives the number of alarms, and their largest excess."""
    alarms, peak = 0, 0.0
    for row, env in enumerate(envs):
        sums[env] = max(0.0, sums[env] + excess[row] - noise)
        if sums[env] > THRESHOLD * noise:
            alarms, peak, sums[env] = alarms + 1, max(peak, excess[row]), 0.0
    return alarms, peak


class TaskScale(Stateful):
    """Finds the size of the task's rewards, and how often it pays a gain: significantly more than usual.

    Costs, penalties and noise are no gains, as avoiding them finds nothing.

    Attributes:
        sample: The reward, termination, env and action terms of the first steps, until the last fit.
        peak: The largest gain, or 0 before any.
        gains: How many the latest steps held.
    """

    state_keys = ("baseline", "sample", "next_fit", "sums", "count", "squares", "peak", "gains")

    def __init__(self, n_envs: int) -> None:
        self.baseline, self.sample, self.next_fit = RewardBaseline(), np.zeros((0, 0)), FIRST_FIT
        self.sums = np.zeros(n_envs)
        self.count, self.squares, self.peak, self.gains = 0, 0.0, 0.0, 0.0

    @property
    def scale(self) -> float:
        """The task's unit of reward for one step. Before any gain, one of 1 is expected."""
        size = math.sqrt(self.squares / max(self.count, 1))
        return max((self.peak or 1.0) / HORIZON, size, COST_RATIO * self.baseline.cost)

    @property
    def weight(self) -> float:
        return self.scale / (1 + self.gains)

    def rewarded(self, rewards: Array, actions: Array) -> Array:
        """Whether the task prefers these last steps of episodes to going on as usual."""
        ends = np.ones(len(rewards), bool)
        return self.baseline.excess(rewards, action_terms(actions), ends) > self.baseline.noise

    def update(self, rewards: Array, actions: Array, terminated: Array, envs: Array) -> None:
        terms = action_terms(actions)
        if self.next_fit <= LAST_FIT:
            rows = np.column_stack([rewards, terminated, envs, terms])
            self.sample = np.vstack([self.sample, rows]) if len(self.sample) else rows
        if len(self.sample) >= self.next_fit:
            self._fit()
        else:
            self._count(rewards, terms, terminated, envs)

    def _count(self, rewards: Array, terms: Array, terminated: Array, envs: Array) -> None:
        self.count, self.squares = self.count + len(envs), self.squares + float(rewards.dot(rewards))
        if self.baseline.cap and terminated.any():
            self.baseline.cap = 0.0  # that reward is for staying alive
        if self.next_fit > FIRST_FIT:
            excess = self.baseline.excess(rewards, terms, terminated)
            alarms, peak = _cusum(excess, envs, self.baseline.noise, self.sums)
            self.gains, self.peak = self.gains * math.exp(-len(envs) / WINDOW) + alarms, max(self.peak, peak)

    def _fit(self) -> None:
        """Fits the baseline, and judges all steps so far by it."""
        (rewards, terminated, envs), terms = self.sample[:, :3].T.copy(), self.sample[:, 3:].copy()
        self.baseline.fit(rewards, terms, envs)
        self.next_fit = 2 ** len(envs).bit_length()
        if self.next_fit > LAST_FIT:
            self.sample = np.zeros((0, 0))
        self.count, self.squares, self.peak, self.gains, self.sums[:] = 0, 0.0, 0.0, 0.0, 0.0
        self._count(rewards, terms, terminated > 0, envs.astype(np.int64) % len(self.sums))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        n_envs = len(self.sums)
        super().load_state_dict(state)
        if len(self.sums) != n_envs:
            self.sums = np.zeros(n_envs)
