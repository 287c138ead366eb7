"""Policy inputs that let a small network tell nearby states apart."""

import math

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

K = dict(octaves=5)


class FourierFeatures(BaseFeaturesExtractor):
    """Each bounded feature scaled to [-1, 1], with its sines and cosines over several octaves."""

    def __init__(self, observation_space: spaces.Box) -> None:
        low, high = (
            torch.tensor(bound).flatten().float() for bound in (observation_space.low, observation_space.high)
        )
        bounded = (high - low < 1e4) & (high > low)
        octaves = K["octaves"]
        super().__init__(observation_space, len(low) * (1 + 2 * octaves))
        self.register_buffer("centre", torch.where(bounded, (high + low) / 2, 0))
        self.register_buffer("radius", torch.where(bounded, (high - low) / 2, 1))
        self.register_buffer("frequencies", math.pi * 2.0 ** torch.arange(octaves) / 2)

    def forward(self, observations: Tensor) -> Tensor:
        scaled = (observations.flatten(1) - self.centre) / self.radius
        angles = (scaled[:, :, None] * self.frequencies).flatten(1)
        return torch.cat([scaled, angles.sin(), angles.cos()], 1)
