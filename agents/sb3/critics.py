"""Critics that learn alike in any unit of reward, and the bonus's own returns."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import nn

from ...curiosity.common.arrays import Array
from ...curiosity.common.compiled import jit


@contextmanager
def standardized(head: nn.Linear, returns: Array, values: Array) -> Iterator[tuple[float, float]]:
    """Within the block, `head` gives standardised returns, as in PopArt. Yields their mean and scale.

    Its mean error is corrected at once, as gradient steps would take long to move it by many scales.
    """
    mean = float(returns.mean(dtype=float))
    scale = max(float(returns.std(dtype=float)), 1e-4 * abs(mean), 1e-12)
    _change_units(head, 1 / scale, -float(values.mean(dtype=float)) / scale)
    try:
        yield mean, scale
    finally:
        _change_units(head, scale, mean)


@torch.no_grad()
def _change_units(head: nn.Linear, factor: float, shift: float) -> None:
    head.weight.mul_(factor)
    head.bias.fill_(head.bias.item() * factor + shift)


class ValueNormalization(OnPolicyAlgorithm):
    """Lets SB3's own update train the critic on standardised returns."""

    def train(self) -> None:
        buffer: Any = self.rollout_buffer
        returns, values = buffer.returns.astype(float), buffer.values.astype(float)
        with standardized(self.policy.value_net, returns, values) as (mean, scale):
            buffer.returns[:], buffer.values[:] = (returns - mean) / scale, (values - values.mean()) / scale
            super().train()


@jit()
def _discounted_sums(errors: Array, dones: Array, decay: float) -> Array:
    for step in range(len(errors) - 2, -1, -1):
        for env in range(errors.shape[1]):
            if not dones[step, env]:
                errors[step, env] += decay * errors[step + 1, env]
    return errors


class BonusRollout:
    """The normalised bonus of one rollout, before any weight, and its critic's values.

    Attributes:
        values: Of each observation, the one after the last step included.
        last_values: Of an episode's last observation, where a time limit ended it.
        weight: The latest, in the units of the learner's rewards.
    """

    def __init__(self, n_steps: int, n_envs: int) -> None:
        self.rewards, self.last_values = np.zeros((2, n_steps, n_envs))
        self.values = np.zeros((n_steps + 1, n_envs))
        self.dones = np.zeros((n_steps, n_envs), bool)
        self.weight = 0.0

    def advantages(self, gamma: float, gae_lambda: float) -> Array:
        """GAE. The wrapper has paid a terminal step for all that would have followed it."""
        errors = (
            self.rewards + gamma * np.where(self.dones, self.last_values, self.values[1:]) - self.values[:-1]
        )
        return _discounted_sums(errors, self.dones, gamma * gae_lambda)
