"""The membership network: phi(x, y) is near 1 where (x, y) is like the data, and near 0 elsewhere.

The trunk reads x once and emits a Gaussian mixture over y. The head is then cheap for each candidate y, has a
closed-form gradient, and can be as sharp as the data are.
"""

import math
from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ..common.networks import linear, normal, uniform

BOX = 6.0
"""The side of the reference box, in standard deviations of y. phi = p / (p + 1 / volume of the box)."""
LOG_PEAK = math.log(BOX / math.sqrt(2 * math.pi))
MAX_LOG_WIDTH = 3.0
EPSILON = 1e-6
FINE = 0.01
"""A network whose components may be narrower than this needs the next two aids to training."""
STIFF = 0.3
"""A narrower component pulls on its centre no harder than this one, or its gradient would drown the rest."""
STEEP = 8.0
"""The gain on the components' log weights, so that a clean region can end abruptly where noise begins."""
TRACE = 0.005
"""A lighter component that holds no valid output is left over from training, and is no noise."""


def _joined(terms: Tensor) -> Tensor:
    """The sum over a group's outputs."""
    return terms.squeeze(-2) if terms.shape[-2] == 1 else terms.sum(-2)


def log_components(y: Tensor, centre: Tensor, width: Tensor, log_weight: Tensor | None = None) -> Tensor:
    """The components' log densities, relative to the box: `(candidates, components, groups, n)`."""
    precision = width.reciprocal()
    peak = _joined(precision.log() + LOG_PEAK)
    squares = _joined(((centre - y[:, None]) * precision).square())
    return (peak if log_weight is None else peak + log_weight).add(squares, alpha=-0.5)


class EnergyFunction(ABC):
    """Phi over y, for a batch of x.

    Outputs come in groups: those of one group share their components, so their modes go together.
    Candidates are `(candidates, groups, outputs in a group, n)`: with the batch last, small sums use SIMD.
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


class GaussianMixture(EnergyFunction):
    """Odds that are a sum of Gaussian components. Chains climb the logit, `samples` from each component."""

    def __init__(self, log_weight: Tensor, centre: Tensor, width: Tensor) -> None:
        self.log_weight, self.centre, self.width = log_weight, centre, width

    def logit(self, y: Tensor) -> Tensor:
        return log_components(y, self.centre, self.width, self.log_weight).logsumexp(1)

    def slope(self, y: Tensor) -> tuple[Tensor, Tensor]:
        share = log_components(y, self.centre, self.width, self.log_weight).softmax(1)
        precision = share[..., None, :] / self.width.square()
        return (precision * (self.centre - y[:, None])).sum(1), precision.sum(1).rsqrt()

    def scatter(self, samples: int, generator: torch.Generator) -> Tensor:
        noise = normal((samples, *self.centre.shape), generator, self.centre.device)
        return self.centre.addcmul(self.width, noise).flatten(0, 1)

    def starts(self, samples: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        y = torch.cat([self.centre, self.scatter(samples - 1, generator)])
        return y, self.log_weight.exp().repeat(samples, 1, 1) / samples

    def draw(self, count: int, min_width: float, alpha: float, generator: torch.Generator) -> Tensor:
        """Exact samples, where a chain would stay in its mode. They have the moments that `Summary` gives."""
        weight, peak = self.log_weight.exp(), self.log_weight + (LOG_PEAK - self.width.log()).sum(-2)
        bounds = (weight * ((weight >= TRACE) | (peak.sigmoid() >= alpha))).cumsum(0)
        level = uniform((count, 1, *weight.shape[1:]), generator, weight.device) * bounds[-1]
        component = (bounds[:-1] <= level).sum(1)[:, :, None]
        centre, width = self.centre.take_along_dim(component, 0), self.width.take_along_dim(component, 0)
        return centre + ((width - min_width) * (width + min_width)).sqrt() * normal(
            centre.shape, generator, centre.device
        )


def _emit(hidden: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer with outputs of any shape, and the batch last."""
    return torch.addmm(bias.reshape(-1, 1), weight.flatten(1).T, hidden.T).view(*bias.shape, -1)


class MembershipNetwork(nn.Module):
    """phi for standardised x and y.

    Args:
        sizes: Of x, the hidden layers, and y.
        bumps: How many modes an output can have.
        joint: Whether all outputs form one group, or each its own.
        min_width: Of a component.
        autoregressive: Whether output d may depend directly on input d, as a change does on its feature.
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
        self.skip_weight = nn.Parameter(
            torch.zeros(bumps, outputs if autoregressive else 0, dtype=torch.float32)
        )
        with torch.no_grad():
            # Components start apart, or they would all learn the same mode.
            self.biases[-1].view(3, bumps, outputs)[0] += torch.linspace(-0.5, 0.5, bumps)[:, None]
            self.skip_weight[-1] = -0.7  # the change of white noise, in its own standard deviations

    @torch.no_grad()
    def ignore_inputs(self, spread: Tensor) -> None:
        """Makes a new network all but a normal for every x, with this standard deviation for each output."""
        self.weights[-1].zero_()
        self.skip_weight.zero_()
        centres, log_widths, logits = self.biases[-1].view(3, len(self.skip_weight), -1)
        centres -= centres.mean(0)
        log_widths[:], logits[:] = (1 - centres.square().mean(0)).clamp(min=0.1).log() / 2, 0
        centres *= spread
        log_widths += spread.clamp(min=self.min_width).log()

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))

    def forward(self, x: Tensor) -> GaussianMixture:
        return self.read(x)[0]

    def read(self, x: Tensor, groups: Tensor | None = None) -> tuple[GaussianMixture, Tensor]:
        """The mixture of these groups of outputs, or of all, and the mean of every output."""
        x = self.encoder(x) if self.encoder else x
        centre, log_width, logit = self._raw(x, groups)
        if skipped := self.skip_weight.shape[1]:
            inputs = x[:, :skipped].T.contiguous().view(centre.shape[1:])
            centre = centre.addcmul(self.skip_weight.view(len(centre), -1, self.group, 1), inputs)
        logit = logit[:, :, :1] if self.group > 1 else logit
        logit = logit if self.steep == 1 else self.steep * logit
        mean = (logit.softmax(0) * centre).sum(0)
        if groups is not None:
            centre, logit = centre.index_select(1, groups), logit.index_select(1, groups)
        width = self.min_width + log_width.clamp(max=MAX_LOG_WIDTH).exp()
        if self.min_width < FINE and centre.requires_grad:
            centre = centre.view_as(centre)  # the mean's pull is left alone
            centre.register_hook((width.detach() / STIFF).clamp(max=1).mul)
        return GaussianMixture(logit.squeeze(2).log_softmax(0), centre, width), mean

    def _raw(self, x: Tensor, groups: Tensor | None) -> tuple[Tensor, ...]:
        """Centres, log widths and logits, each `(bumps, groups, group, n)`. `groups` picks the widths."""
        *layers, (weight, bias) = self.layers()
        for inner_weight, inner_bias in layers:
            x = torch.addmm(inner_bias, x, inner_weight).relu_()
        shape = 3, len(self.skip_weight), -1, self.group
        weight, bias = weight.unflatten(1, shape), bias.view(shape)
        if groups is None:
            return _emit(x, weight, bias).unbind()
        centres, (weight, bias), logits = zip(weight.unbind(1), bias.unbind(), strict=True)
        return _emit(x, *centres), _emit(x, weight[:, :, groups], bias[:, groups]), _emit(x, *logits)
