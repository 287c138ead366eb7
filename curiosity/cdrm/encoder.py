"""A convolutional encoder for inputs that are images."""

import math

import numpy as np
from torch import Tensor, nn

from ..common.networks import convolution

MIN_SIDE = 8
CHANNELS = (16, 32, 32)


def _channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] < shape[0]


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether rows of this shape are `(H, W)`, `(C, H, W)` or `(H, W, C)`, with sides of at least 8."""
    return len(shape) in (2, 3) and min(shape[:2] if _channels_last(shape) else shape[-2:]) >= MIN_SIDE


class ImageEncoder(nn.Module):
    """Turns flattened images into `size` features. The last map is not pooled, so positions survive."""

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        super().__init__()
        self.shape = shape if len(shape) == 3 else (1, *shape)
        self.channel_axis = 3 if _channels_last(shape) else 1
        channels, *sides = (shape[2], *shape[:2]) if _channels_last(shape) else self.shape
        self.layers = nn.Sequential()
        for stride, outputs in zip((max(2, min(sides) // 16), 2, 2), CHANNELS, strict=True):
            self.layers.extend([convolution(channels, outputs, stride, rng), nn.ReLU()])
            channels, sides = outputs, [(side + (stride == 2)) // stride for side in sides]
        self.size = channels * math.prod(sides)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.unflatten(1, self.shape).movedim(self.channel_axis, 1)).flatten(1)
