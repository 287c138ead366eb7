"""Small torch networks that draw their weights from a private generator."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def torch_generator(rng: np.random.Generator, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def linear(inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(
        inputs, outputs, device="meta"
    )  # torch's own start would draw from the global generator
    bound = gain / inputs**0.5
    layer.weight = nn.Parameter(torch.tensor(rng.uniform(-bound, bound, (outputs, inputs)) * 3**0.5).float())
    layer.bias = nn.Parameter(torch.tensor(rng.uniform(-bound, bound, outputs)).float())
    return layer


def mlp(sizes: Sequence[int], rng: np.random.Generator, output_gain: float = 1.0) -> nn.Sequential:
    """Linear layers of these sizes, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [linear(inputs, outputs, rng, 2**0.5), nn.ReLU()]
    return nn.Sequential(*layers, linear(sizes[-2], sizes[-1], rng, output_gain))
