"""Bases for bonuses that embed observations, or model the dynamics backwards or forwards."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss

from ...common.arrays import Array
from ...common.moments import Moments
from ...encoding.parts import OneHot, Part
from ...encoding.problem import Problem
from ...transitions import Transitions
from ..base import NetworkBonus

LOG_VARIANCE_BOUND = 8.0


class EmbeddingBonus(NetworkBonus):
    """Has an embedding of observations. Its score is 1, for subclasses whose whole reward is episodic."""

    state_keys: ClassVar[tuple[str, ...]] = ("encoder",)
    uses_pixels = True

    def build(self) -> None:
        self.encoder = self.new_encoder()

    def embed(self, obs: Array) -> Array:
        return self.encoder.infer(self.standardize(obs))

    def score(self, batch: Transitions) -> Array:
        return np.ones(len(batch))


class InverseBonus(EmbeddingBonus):
    """Learns an embedding from which the action between two observations can be told."""

    state_keys: ClassVar[tuple[str, ...]] = ("inverse",)

    def build(self) -> None:
        super().build()
        self.inverse = self.network(2 * self.latent, self.problem.action_size)

    def losses(self, batch: Transitions) -> dict[str, Tensor]:
        before, after = self.encoder(self.standardize(np.concatenate((batch.before, batch.after)))).chunk(2)
        return self.latent_losses(before, after, batch.action)

    def latent_losses(self, before: Tensor, after: Tensor, action: Array) -> dict[str, Tensor]:
        """The mean over the action's entries: of cross-entropy if discrete, else of the squared error."""
        parts, guess = self.problem.actions.parts, self.inverse(torch.cat((before, after), 1))
        tensors = guess, self.inverse.tensor(action), self.inverse.tensor(self.actions.standardize(action))
        columns = (_split(tensor, [part.size for part in parts]) for tensor in tensors)
        losses = [loss for own in zip(parts, *columns, strict=True) for loss in _action_losses(*own)]
        entries = sum(math.prod(part.grid) for part in parts)
        return {"inverse_loss": reduce(add, losses) / (len(action) * entries)}


def _split(tensor: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    return tensor.split(sizes, 1) if len(sizes) > 1 else [tensor]


def _action_losses(part: Part, guess: Tensor, action: Tensor, standardized: Tensor) -> list[Tensor]:
    if isinstance(part, OneHot):
        entries = zip(_split(guess, part.sizes), _split(action, part.sizes), strict=True)
        return [cross_entropy(logits, hot.argmax(1), reduction="sum") for logits, hot in entries]
    if isinstance(part.space, spaces.MultiBinary):
        return [binary_cross_entropy_with_logits(guess, action, reduction="sum")]
    return [mse_loss(guess, standardized, reduction="sum")]


@dataclass(eq=False, kw_only=True)
class ForwardBonus(NetworkBonus):
    """Predicts each feature's change, in standard deviations of that change."""

    state_keys: ClassVar[tuple[str, ...]] = ("changes",)
    uses_pixels = True

    def setup(self, problem: Problem) -> None:
        self.changes = Moments(problem.obs_size)
        self.input_size = problem.obs_size + problem.action_size
        super().setup(problem)

    def observe(self, batch: Transitions) -> None:
        super().observe(batch)
        self.changes.update(batch.next_obs - batch.obs)

    def query(self, batch: Transitions) -> Array:
        return self.inputs(self.standardize(batch.before), batch)

    def change(self, batch: Transitions) -> Array:
        return self.changes.standardize(batch.next_obs - batch.obs)


def gaussian(output: Array) -> tuple[Array, Array]:
    """Reads a network's output as means and variances."""
    size = output.shape[-1] // 2
    return output[..., :size], np.exp(LOG_VARIANCE_BOUND * np.tanh(output[..., size:] / LOG_VARIANCE_BOUND))


def gaussian_loss(output: Tensor, target: Tensor, penalty: float = 1.0) -> Tensor:
    """The mean of error^2 / variance + penalty * log variance, with `output` read as in `gaussian`."""
    mean, raw = output.chunk(2, -1)
    log_precision = -LOG_VARIANCE_BOUND * torch.tanh(raw / LOG_VARIANCE_BOUND)
    return ((mean - target).square() * log_precision.exp()).mean() - penalty * log_precision.mean()
