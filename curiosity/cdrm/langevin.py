"""Langevin dynamics on a landscape: the negatives of the contrastive loss, and Algorithm 1's search."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..common.estimator import require_counts
from .network import EPSILON, Bumps, Landscape, log_bumps, normal


@dataclass(frozen=True)
class Langevin:
    """Chains that take `steps` steps y <- y + step_size * w^2 * gradient + noise * w * N(0, 1).

    On bumps, w is the local width and each bump starts `samples` chains. On the paper's perceptron, w is 1
    and `samples` chains start uniformly.
    """

    steps: int
    step_size: float
    noise: float
    samples: int = 1

    def __post_init__(self) -> None:
        require_counts(steps=self.steps, samples=self.samples)
        if not (0 <= self.step_size < math.inf and 0 <= self.noise < math.inf):
            raise ValueError(f"step_size and noise must be finite and at least 0, got {self}")

    def step(
        self, landscape: Landscape, y: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the new candidates, and the centre and width of the Gaussian that each was drawn from."""
        gradient, width = landscape.slope(y)
        centre, spread = y.addcmul(width.square(), gradient, value=self.step_size), self.noise * width
        return landscape.clip(centre.addcmul(spread, normal(y, generator))), centre, spread

    @torch.no_grad()
    def negatives(self, landscape: Landscape, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """What the last `step` of chains from random starts returns."""
        y = landscape.scatter(self.samples, generator)
        for _ in range(self.steps):
            y, centre, spread = self.step(landscape, y, generator)
        return y, centre, spread

    @torch.no_grad()
    def search(self, landscape: Landscape) -> tuple[Tensor, Tensor]:
        """Algorithm 1's chains: the candidates after each step, stacked, and the share of each chain."""
        generator = torch.Generator().manual_seed(0)  # a query changes no state
        y, share = landscape.starts(self.samples, generator)
        return torch.stack([y := self.step(landscape, y, generator)[0] for _ in range(self.steps)]), share


def plain_loss(
    landscape: Landscape, positives: Tensor, langevin: Langevin, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The paper's -log(phi(data) + eps) - log(1 - phi(negatives) + eps), and the negatives' mean phi."""
    phi = landscape.phi(torch.cat([positives[None], langevin.negatives(landscape, generator)[0]]))
    return -(phi[0] + EPSILON).log().mean() - (1 - phi[1:] + EPSILON).log().mean(), phi[1:].detach().mean()


def contrastive_loss(
    landscape: Bumps, positives: Tensor, langevin: Langevin, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """-log rho(data) - log(1 - rho(negatives)), with Langevin chains from each bump.

    rho is phi with the negatives' own log density taken off its logit (noise-contrastive estimation). Without
    that, the landscape would depend on the sampler, and its spread would not be the noise's.

    Returns:
        The loss, and the mean of phi over the negatives.
    """
    negatives, centre, spread = langevin.negatives(landscape, generator)
    candidates = torch.cat([positives[None], negatives])
    offset = log_bumps(candidates, centre, spread).logsumexp(1)
    logit = landscape.logit(candidates)
    sign = logit.new_ones(len(logit), 1, 1)
    sign[0] = -1
    loss = softplus(sign * (logit - offset)).sum() / offset[0].numel()
    return loss, logit.detach()[1:].sigmoid().mean()


def find_modes(landscape: Landscape, langevin: Langevin, alpha: float, most: int) -> tuple[Tensor, Tensor]:
    """Groups the valid ends of the chains into up to `most` modes. Returns their peaks and their shares.

    An end belongs to a higher peak unless the odds dip a fifth below its own on the straight way there.
    """
    path, share = langevin.search(landscape)
    ends, peaks, shares = path[-1], [], []
    height, free = landscape.logit(ends), landscape.phi(ends) > alpha
    for _ in range(most):
        peak = ends.take_along_dim(height.where(free, -math.inf).argmax(0)[None, :, None], 0)
        lowest = torch.stack([landscape.logit(ends.lerp(peak, stop / 7)) for stop in range(1, 7)]).amin(0)
        joined = free & (lowest > height + math.log(0.8))
        free = free & ~joined
        peaks.append(peak[0])
        shares.append((share * joined).sum(0))
    return torch.stack(peaks), torch.stack(shares)[:, :, None].expand(most, *ends.shape[1:])
