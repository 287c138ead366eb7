"""Equation 4's perceptron, which reads x and y together."""

import numpy as np
import torch
from torch import Tensor, nn

from ..common.networks import mlp, uniform
from .network import EnergyFunction


class PerceptronEnergy(EnergyFunction):
    """Equation 4's phi for a batch of x, inside the box of the outputs seen."""

    def __init__(self, layers: nn.Module, x: Tensor, box: Tensor) -> None:
        self.layers, self.x = layers, x
        self.low, self.high = box[..., None]

    def logit(self, y: Tensor) -> Tensor:
        return self.layers(torch.cat([self.x.expand(len(y), -1, -1), y[:, 0].mT], -1)).mT

    @torch.enable_grad()
    def slope(self, y: Tensor) -> tuple[Tensor, Tensor]:
        y = y.detach().requires_grad_()
        return torch.autograd.grad(self.phi(y).sum(), y)[0], y.new_ones(())

    def scatter(self, samples: int, generator: torch.Generator) -> Tensor:
        shares = uniform((samples, 1, len(self.low), len(self.x)), generator, self.x.device)
        return self.low + (self.high - self.low) * shares

    def starts(self, samples: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        return self.scatter(samples, generator), self.x.new_full((samples, 1, len(self.x)), 1 / samples)

    def clip(self, y: Tensor) -> Tensor:
        return y.clamp(self.low, self.high)


class Perceptron(nn.Module):
    """Reads standardised x and y together. `sizes` are those of x, the hidden layers, and y."""

    box: Tensor

    def __init__(self, sizes: list[int], rng: np.random.Generator, encoder: nn.Module | None) -> None:
        super().__init__()
        inputs, *hidden, self.group = sizes
        self.encoder, self.layers = encoder, mlp([inputs + self.group, *hidden, 1], rng)
        self.register_buffer("box", torch.zeros(2, self.group, dtype=torch.float32))

    def forward(self, x: Tensor) -> EnergyFunction:
        return PerceptronEnergy(self.layers, self.encoder(x) if self.encoder else x, self.box)
