"""Beliefs about a perceptron's weights, from which a committee of networks is drawn."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ..common.networks import mlp, normal, uniform

Layers = list[tuple[Tensor, Tensor]]
"""Each layer's weights `(members, inputs, outputs)` and biases `(members, 1, outputs)`."""


def run(layers: Layers, x: Tensor) -> Tensor:
    """Passes each member's rows, `(members, n, inputs)`, through that member."""
    for weight, bias in layers[:-1]:
        x = torch.baddbmm(bias, x, weight).relu_()
    return torch.baddbmm(layers[-1][1], x, layers[-1][0])


class Independent(nn.Module):
    """Networks that start apart. Calling any of these classes draws `count` members."""

    def __init__(self, sizes: list[int], members: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.shapes = list(pairwise(sizes))
        networks = [mlp(sizes, rng, 0.1).parameters() for _ in range(members)]
        flat = [torch.cat([part.detach().t().flatten() for part in network]) for network in networks]
        self.flat = nn.Parameter(torch.stack(flat))

    def forward(self, count: int, generator: torch.Generator) -> Layers:
        return self.unpack(self.flat)

    def unpack(self, flat: Tensor) -> Layers:
        parts = flat.split([size for a, b in self.shapes for size in (a * b, b)], dim=1)
        return [
            (weight.unflatten(1, shape), bias[:, None])
            for weight, bias, shape in zip(parts[::2], parts[1::2], self.shapes, strict=True)
        ]


class Thinned(Independent):
    """One network, of which each member drops other hidden units."""

    def __init__(self, sizes: list[int], rate: float, rng: np.random.Generator) -> None:
        super().__init__(sizes, 1, rng)
        self.rate = rate

    def forward(self, count: int, generator: torch.Generator) -> Layers:
        (weight, bias), *later = self.unpack(self.flat)
        layers = [(weight.expand(count, -1, -1), bias)]
        for weight, bias in later:
            kept = uniform((count, weight.shape[1], 1), generator) >= self.rate
            layers.append((weight * (kept.float() / (1 - self.rate)), bias))
        return layers


class MeanField(Independent):
    """An independent Gaussian for each weight."""

    def __init__(self, sizes: list[int], spread: float, rng: np.random.Generator) -> None:
        super().__init__(sizes, 1, rng)
        self.log_spread = nn.Parameter(torch.full_like(self.flat, spread).log())

    def forward(self, count: int, generator: torch.Generator) -> Layers:
        noise = normal((count, self.flat.shape[1]), generator)
        return self.unpack(self.flat + self.log_spread.exp() * noise)

    def divergence(self) -> Tensor:
        """The Kullback-Leibler divergence from the prior N(0, 1)."""
        return (0.5 * ((2 * self.log_spread).exp() + self.flat.square() - 1) - self.log_spread).sum()


class Hyper(Independent):
    """A linear hypernetwork, which turns a Gaussian code into all the weights."""

    CODE = 8

    def __init__(self, sizes: list[int], spread: float, rng: np.random.Generator) -> None:
        super().__init__(sizes, 1 + self.CODE, rng)
        self.spread = spread / self.CODE**0.5

    def forward(self, count: int, generator: torch.Generator) -> Layers:
        code = self.spread * normal((count, self.CODE), generator)
        return self.unpack(torch.cat([code.new_ones(count, 1), code], 1) @ self.flat)
