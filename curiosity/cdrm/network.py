"""The membership network: phi(x, y) is near 1 where (x, y) is like the data, and near 0 elsewhere.

The trunk reads x once and emits a few bumps over y. The head is then cheap for each candidate y, has a
closed-form gradient, and can be as sharp as the data are.
"""

import math
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from ..networks import linear
from ..transitions import Array

BOX = 6.0
"""The side of the reference box, in standard deviations of y. phi = p / (p + 1 / volume of the box)."""
LOG_PEAK = math.log(BOX / math.sqrt(2 * math.pi))
MAX_LOG_WIDTH = 3.0
EPSILON = 1e-6
FINE = 0.01
"""A network whose bumps may be narrower than this needs the next two aids to training."""
STIFF = 0.3
"""A narrower bump pulls on its centre no harder than this one, or its gradient would drown all others."""
STEEP = 8.0
"""The gain on the bumps' log weights, so that a clean region can end abruptly where noise begins."""
TRACE = 0.005
"""A bump that is lighter than this and holds no valid output is left over from training, and is no noise."""


def normal(like: Tensor, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a saved generator serves any device."""
    return torch.randn(like.shape, generator=generator).to(like.device)


def log_bumps(y: Tensor, centre: Tensor, width: Tensor) -> Tensor:
    """Each bump's log density at each candidate, relative to the box: `(candidates, bumps, groups, n)`."""
    z = (y[:, None] - centre) / width
    return (LOG_PEAK - width.log()).sum(-2) - 0.5 * (z * z).sum(-2)


class Landscape(ABC):
    """Phi over y, for a batch of x.

    Outputs come in groups: those of one group share their bumps, so their modes go together. Candidates are
    `(candidates, groups, outputs in a group, n)`. The batch comes last so that small sums use SIMD.
    """

    @abstractmethod
    def logit(self, y: Tensor) -> Tensor:
        """The logit of phi, `(candidates, groups, n)`."""

    @abstractmethod
    def slope(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient to climb, and the local width that a Langevin step is scaled to."""

    @abstractmethod
    def scatter(self, samples: int, generator: torch.Generator) -> Tensor:
        """Random first candidates."""

    @abstractmethod
    def starts(self, samples: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The first candidates of a search, and the share of the outcomes that each stands for."""

    def clip(self, y: Tensor) -> Tensor:
        return y

    def phi(self, y: Tensor) -> Tensor:
        return self.logit(y).sigmoid().clamp(EPSILON, 1 - EPSILON)


class Bumps(Landscape):
    """Odds that are a sum of Gaussian bumps. Chains climb the logit, `samples` from each bump."""

    def __init__(self, log_weight: Tensor, centre: Tensor, width: Tensor) -> None:
        self.log_weight, self.centre, self.width = log_weight, centre, width

    def logit(self, y: Tensor) -> Tensor:
        return (self.log_weight + log_bumps(y, self.centre, self.width)).logsumexp(1)

    def mean(self) -> Tensor:
        return (self.log_weight.exp()[:, :, None] * self.centre).sum(0)

    def slope(self, y: Tensor) -> tuple[Tensor, Tensor]:
        share = (self.log_weight + log_bumps(y, self.centre, self.width)).softmax(1)
        precision = share[..., None, :] / self.width.square()
        return (precision * (self.centre - y[:, None])).sum(1), precision.sum(1).rsqrt()

    def scatter(self, samples: int, generator: torch.Generator) -> Tensor:
        noise = normal(self.centre.expand(samples, *self.centre.shape), generator)
        return (self.centre + self.width * noise).flatten(0, 1)

    def starts(self, samples: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        y = torch.cat([self.centre, self.scatter(samples - 1, generator)])
        return y, self.log_weight.exp().repeat(samples, 1, 1) / samples

    def draw(self, count: int, min_width: float, alpha: float, generator: torch.Generator) -> Tensor:
        """Exact samples, where a chain would stay in its mode. They have the moments that `Summary` gives."""
        weight, peak = self.log_weight.exp(), self.log_weight + (LOG_PEAK - self.width.log()).sum(-2)
        bounds = (weight * ((weight >= TRACE) | (peak.sigmoid() >= alpha))).cumsum(0)
        level = torch.rand(count, 1, *weight.shape[1:], generator=generator).to(weight.device) * bounds[-1]
        bump = (bounds[:-1] <= level).sum(1)[:, :, None]
        centre, width = self.centre.take_along_dim(bump, 0), self.width.take_along_dim(bump, 0)
        return centre + ((width - min_width) * (width + min_width)).sqrt() * normal(centre, generator)


def _trunk(x: Any, weights: Any, biases: Any, lean: Any, steep: float) -> Any:
    """Raw `(n, 3, bumps, outputs)` centres, widths and weights. Runs on tensors, and compiled on arrays."""
    hidden = x
    for layer in range(len(weights) - 1):
        hidden = hidden @ weights[layer] + biases[layer]
        hidden = hidden * (hidden > 0)
    raw = (hidden @ weights[-1] + biases[-1]).reshape(len(x), 3, len(lean), -1)
    raw[:, 0, :, : lean.shape[1]] += lean * x[:, None, : lean.shape[1]]
    if steep != 1:
        raw[:, 2] *= steep
    return raw


_compiled_trunk = numba.njit(cache=True)(_trunk)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _moments(raw: Array, group: int, min_width: float, alpha: float) -> tuple[Array, Array, Array]:
    n, _, bumps, outputs = raw.shape
    mean, spread, peak = np.empty((n, outputs)), np.empty((n, outputs)), np.empty((n, outputs))
    weight, height, width = np.empty(bumps), np.empty(bumps), np.empty((bumps, group))
    for row in range(n):
        for first in range(0, outputs, group):
            total = highest = kept = 0.0
            for k in range(bumps):
                weight[k] = height[k] = math.exp(min(max(raw[row, 2, k, first], -60.0), 60.0))
                for d in range(group):
                    width[k, d] = min_width + math.exp(min(raw[row, 1, k, first + d], MAX_LOG_WIDTH))
                    height[k] *= math.exp(LOG_PEAK) / width[k, d]
                total, highest = total + weight[k], max(highest, height[k])
            for k in range(bumps):
                weight[k] *= weight[k] >= TRACE * total or height[k] >= alpha * (height[k] + total)
                kept += weight[k]
            for d in range(first, first + group):
                centre = square = 0.0
                for k in range(bumps):
                    position = np.float64(raw[row, 0, k, d])
                    centre += weight[k] / kept * position
                    square += weight[k] / kept * (position**2 + width[k, d - first] ** 2)
                mean[row, d], spread[row, d] = centre, math.sqrt(max(square - centre**2 - min_width**2, 0))
                peak[row, d] = highest / (highest + total)
    return mean, spread, peak


class MembershipNetwork(nn.Module):
    """phi for standardised x and y.

    Args:
        sizes: Of x, the hidden layers, and y.
        bumps: How many modes an output can have.
        joint: Whether all outputs form one group, or each its own.
        min_width: Of a bump.
        autoregressive: Whether output d may lean directly on input d, as a change does on its feature.
        rng: For the first weights.
        encoder: Turns x into the features that the first size counts.
    """

    def __init__(
        self,
        sizes: list[int],
        bumps: int,
        joint: bool,
        min_width: float,
        autoregressive: bool,
        rng: np.random.Generator,
        encoder: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.steep = encoder, STEEP if min_width < FINE else 1.0
        *inputs, outputs = sizes
        self.group, self.min_width = outputs if joint else 1, min_width
        layers = [linear(a, b, rng, 2**0.5) for a, b in pairwise(inputs)]
        layers.append(linear(inputs[-1], 3 * bumps * outputs, rng, 0.1))
        self.weights = nn.ParameterList(layer.weight.detach().T.contiguous() for layer in layers)
        self.biases = nn.ParameterList(layer.bias for layer in layers)
        self.lean = nn.Parameter(torch.zeros(bumps, outputs if autoregressive else 0))
        with torch.no_grad():
            # Bumps start apart, or they would all learn the same mode.
            self.biases[-1].view(3, bumps, outputs)[0] += torch.linspace(-0.5, 0.5, bumps)[:, None]
            self.lean[-1] = -0.7  # the change of white noise, in its own standard deviations

    def forward(self, x: Tensor) -> Bumps:
        raw = _trunk(
            self.encoder(x) if self.encoder else x,
            list(self.weights),
            list(self.biases),
            self.lean,
            self.steep,
        )
        centre, log_width, weight = raw.permute(1, 2, 3, 0).contiguous().unflatten(2, (-1, self.group))
        width = self.min_width + log_width.clamp(max=MAX_LOG_WIDTH).exp()
        if self.min_width < FINE and centre.requires_grad:
            centre.register_hook((width.detach() / STIFF).clamp(max=1).mul)
        return Bumps(weight[:, :, 0].log_softmax(0), centre, width)


class Summary:
    """What Algorithm 1 converges to, in closed form and without torch's overhead per call."""

    def __init__(self, network: MembershipNetwork, alpha: float) -> None:
        self.weights = tuple(weight.numpy(force=True) for weight in network.weights)
        self.biases = tuple(bias.numpy(force=True) for bias in network.biases)
        self.lean = network.lean.numpy(force=True)
        self.group, self.min_width, self.steep = network.group, network.min_width, network.steep
        self.encoder, self.alpha = network.encoder, alpha

    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        """For each output, `(n, outputs)`: the mean, the standard deviation, and the tallest bump's phi."""
        if self.encoder is not None:
            with torch.no_grad():
                x = self.encoder(torch.from_numpy(x).to(next(self.encoder.parameters()))).numpy(force=True)
        raw = _compiled_trunk(x, self.weights, self.biases, self.lean, self.steep)
        return _moments(raw, self.group, self.min_width, self.alpha)
