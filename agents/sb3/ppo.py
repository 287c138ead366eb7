"""Three additions to SB3's PPO and its relatives. They change how it learns, not what it saves."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import Tensor

from ...curiosity.encoding.features import Features
from ..policy import PlaceFeatures

KEEP_PROBABILITY = 0.5
"""The chance that an env keeps the noise that chose its last action."""
MAX_ACTIONS = 128
"""With more, one rollout cannot show what they steer."""


class ValueNormalization(OnPolicyAlgorithm):
    """Trains the critic on standardised returns, and keeps its outputs in the reward's units (as in PopArt).

    A bonus can then be small enough for a first task reward to outshine it, and still guide the search.
    """

    def train(self) -> None:
        returns = self.rollout_buffer.returns.astype(float)
        mean = float(returns.mean())
        scale = max(float(returns.std()), 1e-4 * abs(mean), 1e-12)
        self._change_units(1 / scale, -mean / scale)
        try:
            super().train()
        finally:
            self._change_units(scale, mean)

    @torch.no_grad()
    def _change_units(self, factor: float, shift: float) -> None:
        head, buffer = self.policy.value_net, self.rollout_buffer
        head.weight.mul_(factor)
        for values in head.bias, torch.from_numpy(buffer.returns), torch.from_numpy(buffer.values):
            values.copy_((values.cpu().double() * factor + shift).float())  # MPS has no float64


class CorrelatedActionNoise:
    """A policy's forward hook. It redraws discrete actions with noise that lasts, as gSDE does for a Box."""

    def __init__(self) -> None:
        self.waits: Tensor | None = None

    def __call__(self, policy: Any, _: Any, outputs: tuple) -> tuple:
        if not policy.features_extractor.collecting:
            return outputs
        probabilities = policy.action_dist.distribution.probs
        fresh = torch.empty_like(probabilities).exponential_()
        kept = torch.rand_like(fresh[:, :1]) < KEEP_PROBABILITY
        self.waits = fresh if self.waits is None else self.waits.where(kept, fresh)
        # A race of exponential waits is won with just these probabilities.
        actions = (probabilities / self.waits).argmax(1)
        return actions, outputs[1], policy.action_dist.log_prob(actions), *outputs[3:]


class ControllableDirections(OnPolicyAlgorithm):
    """Shows the first rollout to place cells that found no smooth features, as only it holds the actions."""

    n_epochs: int

    def train(self) -> None:
        features: Any = self.policy.features_extractor
        buffer = self.rollout_buffer
        waiting = isinstance(features, PlaceFeatures) and not (features.watching or features.gain)
        early = self._n_updates // self.n_epochs * buffer.rewards.size <= PlaceFeatures.WATCH
        if waiting and early and spaces.flatdim(self.action_space) <= MAX_ACTIONS:
            path = buffer.observations.reshape(buffer.buffer_size, buffer.n_envs, -1).astype(float)
            true = buffer.episode_starts[1:] == 0
            actions = Features(self.action_space).encode(buffer.actions[:-1][true], true.sum())
            features.follow(path[:-1][true], actions, np.diff(path, axis=0)[true])
        super().train()


class CorrelatedExploration(OnPolicyAlgorithm):
    """Explores with correlated noise if the policy has place cells, as small random steps cancel out."""

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        features = self.policy.features_extractor
        smooth = isinstance(features, PlaceFeatures) and features.gain > 0
        holding = smooth and isinstance(self.action_space, spaces.Discrete)
        with self.policy.register_forward_hook(CorrelatedActionNoise()) if holding else nullcontext():
            return super().collect_rollouts(*args, **kwargs)
