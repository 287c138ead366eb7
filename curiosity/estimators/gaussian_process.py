"""Gaussian process regression."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..common.arrays import Array
from ..common.validation import Count, Positive
from .base import Trained


class Kernel(nn.Module):
    """A radial basis function with a length for each input, and one noise level for all outputs."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.log_lengths = nn.Parameter(torch.full((size,), size / 4).double().log() / 2)
        self.log_noise = nn.Parameter(torch.tensor(-2.0).double())

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = a / self.log_lengths.exp(), b / self.log_lengths.exp()
        return (a @ b.T - 0.5 * (a.square().sum(1, keepdim=True) + b.square().sum(1))).clamp(-60, 0).exp()

    def cholesky(self, x: Tensor) -> Tensor:
        return torch.linalg.cholesky(self(x, x) + (self.log_noise.exp() + 1e-6) * torch.eye(len(x)))


@dataclass(eq=False, kw_only=True)
class GaussianProcess(Trained):
    """An exact posterior on a random subset of `points` rows, with the kernel fitted on small batches.

    A plain Gaussian process has one noise level. Here AU is a kernel average of its squared leave-one-out
    errors, so it can vary. That average uses the kernel to the power `sharpness`.
    """

    state_keys = ("inputs", "precision", "coefficients", "errors")

    fit_steps: Count = 300
    stream_steps: Count = 3
    learning_rate: Positive = 0.05
    points: Count = 2048
    sharpness: Positive = 64.0

    def _network(self) -> Kernel:
        self.kernel = Kernel(self.x_size)
        self.inputs = self.precision = self.coefficients = self.errors = torch.empty(0)
        return self.kernel

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        # A row drawn twice would be taken as proof that there is no noise.
        x, y = torch.cat([x, y], 1).unique(dim=0).double().tensor_split([self.x_size], 1)
        factor = self.kernel.cholesky(x)
        whitened = torch.linalg.solve_triangular(factor, y, upper=False)
        return 0.5 * whitened.square().mean() + factor.diagonal().log().mean()

    def _learn(self, fresh: Array, streaming: bool) -> None:
        super()._learn(fresh, streaming)
        kept = self.data.kept
        subset = kept[self.rng.permutation(len(kept))[: self.points]]
        self.inputs, y = (torch.from_numpy(part).double() for part in self._split(subset))
        with torch.no_grad():
            self.precision = torch.cholesky_inverse(self.kernel.cholesky(self.inputs)).contiguous()
        self.coefficients = self.precision @ y
        self.errors = (self.coefficients / self.precision.diagonal()[:, None]).square()

    def _answer(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        likeness = self.kernel(x.double(), self.inputs)
        variance = 1 - (likeness @ self.precision * likeness).sum(1, keepdim=True)
        nearness = (self.sharpness * likeness.log()).softmax(1)
        return likeness @ self.coefficients, variance.clamp(min=0).sqrt(), (nearness @ self.errors).sqrt()
