"""Langevin dynamics on a landscape: the negatives of the contrastive loss, and Algorithm 1's search."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .network import Landscape, log_bumps


@dataclass(frozen=True)
class Langevin:
    """y <- y + step_size * w^2 * gradient + noise * w * N(0, 1), where w is the landscape's local width."""

    steps: int
    step_size: float
    noise: float

    def __post_init__(self) -> None:
        if self.steps < 1 or self.step_size < 0 or self.noise < 0:
            raise ValueError(f"steps must be at least 1, and step_size and noise at least 0, got {self}")

    def step(
        self, landscape: Landscape, y: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the new candidates, and the centre and width of the Gaussian that each was drawn from."""
        gradient, width = landscape.slope(y)
        centre, spread = y + self.step_size * width.square() * gradient, self.noise * width
        return centre + spread * _normal(y, generator), centre, spread


def _normal(like: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(like.shape, generator=generator, device=like.device)


def contrastive_loss(
    landscape: Landscape, positives: Tensor, langevin: Langevin, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """-log rho(data) - log(1 - rho(negatives)), with one Langevin chain from each bump.

    rho is phi with the negatives' own log density taken off its logit (noise-contrastive estimation). Without
    that, the landscape would depend on the sampler, and its spread would not be the noise's.

    Returns:
        The loss, and the mean of phi over the negatives.
    """
    with torch.no_grad():
        negatives = landscape.centre + landscape.width * _normal(landscape.centre, generator)
        for _ in range(langevin.steps):
            negatives, centre, spread = langevin.step(landscape, negatives, generator)
        candidates = torch.cat([positives[None], negatives])
        offset = log_bumps(candidates, centre, spread).logsumexp(1)
    logit = landscape.logit(candidates)
    contrast = logit - offset
    loss = softplus(-contrast[0]) + softplus(contrast[1:]).sum(0)
    return loss.mean(), logit[1:].detach().sigmoid().mean()


def search(landscape: Landscape, langevin: Langevin, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Algorithm 1's chains, started at the bumps. Returns every candidate visited, and its phi."""
    path = [landscape.centre]
    for _ in range(langevin.steps):
        path.append(langevin.step(landscape, path[-1], generator)[0])
    candidates = torch.cat(path)
    return candidates, landscape.logit(candidates).sigmoid()
