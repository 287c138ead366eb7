"""The parts that only the `paper` preset uses: Equation 4's perceptron and Equation 5's uncertainties."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from ..common.arrays import Array
from ..common.networks import mlp
from .network import Landscape


class PerceptronLandscape(Landscape):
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
        shares = torch.rand(samples, 1, len(self.low), len(self.x), generator=generator)
        return self.low + (self.high - self.low) * shares.to(self.x.device)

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
        self.register_buffer("box", torch.zeros(2, self.group))

    def forward(self, x: Tensor) -> Landscape:
        return PerceptronLandscape(self.layers, self.encoder(x) if self.encoder else x, self.box)


class KernelDensity:
    """Equation 5's KDE_base: an exact Gaussian kernel density, as a sigmoid of its z-score among the data."""

    def calibrate(self, x: Array, bandwidth: float) -> None:
        span = np.ptp(x, axis=0)
        self.centre, self.width = x.mean(0), bandwidth * np.where(span > 0, span, 1)
        densities = self._density(x, x)
        self.mean, self.spread = float(densities.mean()), float(densities.std()) or 1.0

    def base(self, queries: Array, data: Array) -> Array:
        return expit((self.mean - self._density(queries, data)) / self.spread)

    def _density(self, queries: Array, data: Array) -> Array:
        a, b = (torch.from_numpy((x - self.centre) / self.width).float() for x in (queries, data))
        kernels = (torch.cdist(part, b).square_().clamp_(max=150).mul_(-0.5).exp_() for part in a.split(32))
        return np.concatenate([kernel.mean(1).double().numpy() for kernel in kernels])


@dataclass(frozen=True)
class Visited:
    """What Algorithm 1 finds for one query.

    Attributes:
        valid: The valid set, `(m, k)`.
        phi: Of each of its members.
        wobble: sigma_phi: the standard deviation, over the Langevin steps, of the candidates' mean phi.
    """

    valid: Array
    phi: Array
    wobble: float

    @classmethod
    def collect(cls, path: Array, phi: Array, alpha: float) -> "Visited":
        """From the candidates `(steps, chains, k)` and their phi `(steps, chains)`."""
        valid, first = np.unique(path[phi > alpha], axis=0, return_index=True)
        return cls(valid, phi[phi > alpha][first], float(phi.mean(1).std()))

    def equation_5(self, kde_base: float) -> tuple[Array, float, Array]:
        """The prediction, EU and AU."""
        if not len(self.valid):
            nothing = np.full(self.valid.shape[1], np.nan)
            return nothing, 1.0, nothing
        epistemic = (kde_base + (1 - self.phi.max()) * self.wobble) / 2
        return self.valid[self.phi.argmax()], epistemic, self.valid.std(0)
