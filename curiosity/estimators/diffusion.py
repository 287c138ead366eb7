"""Committees of small conditional diffusion models. A member's mean and noise are those of its samples."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.networks import normal, uniform
from ..common.validation import Count, Positive
from .committees import Committee
from .weights import Hyper, Independent, Layers, run


def _velocity(layers: Layers, x: Tensor, noisy: Tensor, angle: Tensor) -> Tensor:
    return run(layers, torch.cat([x, noisy, angle.cos(), angle.sin()], -1))


@dataclass(eq=False, kw_only=True)
class Diffusion(Committee):
    """Denoises cos(a) y + sin(a) noise by predicting its velocity in a (Salimans and Ho, 2022).

    Attributes:
        samples: Drawn from each member for each query.
        denoising_steps: Of the deterministic sampler.
    """

    members: Count = 5
    samples: Count = 8
    denoising_steps: Count = 12

    @property
    def _sizes(self) -> list[int]:
        return [self.x_size + self.y_size + 2, *self.hidden, self.y_size]

    def _chunk_size(self, width: int) -> int:
        return super()._chunk_size(width) // self.samples + 1

    def _member_loss(self, layers: Layers, x: Tensor, y: Tensor) -> Tensor:
        angle = uniform((*y.shape[:2], 1), self.generator) * math.pi / 2
        noise = normal(y.shape, self.generator)
        velocity = _velocity(layers, x, angle.cos() * y + angle.sin() * noise, angle)
        return (velocity - (angle.cos() * noise - angle.sin() * y)).square().mean()

    def _moments(self, layers: Layers, x: Tensor) -> tuple[Tensor, Tensor]:
        # All members start from the same Gaussian quantiles, so that their differences are not luck.
        order = uniform((self.samples, self.y_size), torch.Generator().manual_seed(0)).argsort(0)
        y = torch.special.ndtri((order.float() + 0.5) / self.samples).repeat(len(x), x.shape[1], 1)
        x, turn = x.repeat_interleave(self.samples, 1), math.pi / 2 / self.denoising_steps
        for step in range(self.denoising_steps, 0, -1):
            velocity = _velocity(layers, x, y, torch.full_like(y[..., :1], step * turn))
            y = math.cos(turn) * y - math.sin(turn) * velocity
        y = y.unflatten(1, (-1, self.samples))
        return y.mean(2), y.std(2, correction=int(self.samples > 1))


@dataclass(eq=False, kw_only=True)
class DPS(Diffusion):
    """Deep posterior sampling: diffusion models trained apart (Ekmekci and Cetin)."""

    learning_rate: Positive = 2e-3

    def _network(self) -> Independent:
        return Independent(self._sizes, self.members, self.rng)


@dataclass(eq=False, kw_only=True)
class HyperDM(Diffusion):
    """One diffusion model whose weights a hypernetwork draws (Chan et al., 2024), first `spread` apart."""

    spread: Positive = 0.5

    def _network(self) -> Hyper:
        return Hyper(self._sizes, self.spread, self.rng)
