"""Langevin dynamics on phi: the negatives of the contrastive loss, and Algorithm 1's search."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..common.networks import normal
from ..common.validation import Count, NonNegative, check_fields
from .network import EPSILON, EnergyFunction, GaussianMixture, log_components


@dataclass(frozen=True)
class Langevin:
    """Chains that take `steps` steps y <- y + step_size * w^2 * gradient + noise * w * N(0, 1).

    On a mixture, w is the local width and each component starts `samples` chains. On the paper's
    perceptron, w is 1 and `samples` chains start uniformly.
    """

    steps: Count
    step_size: NonNegative
    noise: NonNegative
    samples: Count = 1

    def __post_init__(self) -> None:
        check_fields(self)

    def step(
        self, energy: EnergyFunction, y: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the new candidates, and the centre and width of the Gaussian that each was drawn from."""
        gradient, width = energy.slope(y)
        centre, spread = y.addcmul(width.square(), gradient, value=self.step_size), self.noise * width
        return energy.clip(centre.addcmul(spread, normal(y.shape, generator, y.device))), centre, spread

    @torch.no_grad()
    def negatives(self, energy: EnergyFunction, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """What the last `step` of chains from random starts returns."""
        y = energy.scatter(self.samples, generator)
        for _ in range(self.steps):
            y, centre, spread = self.step(energy, y, generator)
        return y, centre, spread

    @torch.no_grad()
    def search(self, energy: EnergyFunction) -> tuple[Tensor, Tensor]:
        """Algorithm 1's chains: the candidates after each step, stacked, and the share of each chain."""
        generator = torch.Generator().manual_seed(0)  # a query changes no state
        y, share = energy.starts(self.samples, generator)
        return torch.stack([y := self.step(energy, y, generator)[0] for _ in range(self.steps)]), share


def plain_loss(
    energy: EnergyFunction, positives: Tensor, langevin: Langevin, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The paper's -log(phi(data) + eps) - log(1 - phi(negatives) + eps), and the negatives' mean phi."""
    phi = energy.phi(torch.cat([positives[None], langevin.negatives(energy, generator)[0]]))
    return -(phi[0] + EPSILON).log().mean() - (1 - phi[1:] + EPSILON).log().mean(), phi[1:].detach().mean()


def contrastive_loss(
    energy: GaussianMixture, positives: Tensor, langevin: Langevin, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """-log rho(data) - log(1 - rho(negatives)), with Langevin chains from each component.

    rho is phi with the negatives' own log density taken off its logit (noise-contrastive estimation). Without
    that, the energy function would depend on the sampler, and its spread would not be the noise's.

    Returns:
        The loss, and the mean of phi over the negatives.
    """
    negatives, centre, spread = langevin.negatives(energy, generator)
    candidates = torch.cat([positives[None], negatives])
    offset = log_components(candidates, centre, spread).logsumexp(1)
    logit = energy.logit(candidates)
    sign = logit.new_ones(len(logit), 1, 1)
    sign[0] = -1
    loss = softplus(sign * (logit - offset)).sum() / offset[0].numel()
    return loss, logit.detach()[1:].sigmoid().mean()


def find_modes(energy: EnergyFunction, langevin: Langevin, alpha: float, most: int) -> tuple[Tensor, Tensor]:
    """Groups the valid ends of the chains into up to `most` modes. Returns their peaks and their shares.

    An end belongs to a higher peak unless the odds dip a fifth below its own on the straight way there.
    """
    path, share = langevin.search(energy)
    ends, peaks, shares = path[-1], [], []
    height, free = energy.logit(ends), energy.phi(ends) > alpha
    for _ in range(most):
        peak = ends.take_along_dim(height.where(free, -math.inf).argmax(0)[None, :, None], 0)
        lowest = torch.stack([energy.logit(ends.lerp(peak, stop / 7)) for stop in range(1, 7)]).amin(0)
        joined = free & (lowest > height + math.log(0.8))
        free = free & ~joined
        peaks.append(peak[0])
        shares.append((share * joined).sum(0))
    return torch.stack(peaks), torch.stack(shares)[:, :, None].expand(most, *ends.shape[1:])
