"""Committees of networks: EU is how far the members' means differ, AU is the noise that they agree on."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..common.validation import Count, Positive, Share
from .base import Trained
from .weights import Independent, Layers, MeanField, Thinned, run

MIN_NOISE = 0.003


@dataclass(eq=False, kw_only=True)
class Committee(Trained):
    """Each member gives a mean and a variance.

    Attributes:
        hidden: The sizes of the hidden layers.
        members: How many networks answer a query.
        draws: How many drawn networks share a training batch. Of networks trained apart, all do.
    """

    hidden: tuple[Count, ...] = (128, 128)
    members: Count = 32
    draws: Count = 4

    @property
    def _sizes(self) -> list[int]:
        return [self.x_size, *self.hidden, 2 * self.y_size]

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        layers = self.network(self.draws, self.generator)
        count = len(layers[0][0])
        shares = torch.arange(-(-len(x) // count) * count).view(-1, count).T % len(x)
        return self._member_loss(layers, x[shares], y[shares])

    def _answer(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        layers = self.network(self.members, generator)
        mean, noise = self._moments(layers, x.expand(self.members, -1, -1))
        return mean.mean(0), mean.std(0, correction=0), noise.square().mean(0).sqrt()

    def _member_loss(self, layers: Layers, x: Tensor, y: Tensor) -> Tensor:
        mean, noise = self._moments(layers, x)
        return (0.5 * ((y - mean) / noise).square() + noise.log()).sum(-1).mean()

    def _moments(self, layers: Layers, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's mean and standard deviation, `(members, n, k)`."""
        mean, noise = run(layers, x).chunk(2, -1)
        return mean, MIN_NOISE + softplus(noise)


@dataclass(eq=False, kw_only=True)
class DeepEnsemble(Committee):
    """Networks trained apart (Lakshminarayanan et al., 2017)."""

    members: Count = 5
    learning_rate: Positive = 0.02

    def _network(self) -> Independent:
        return Independent(self._sizes, self.members, self.rng)


@dataclass(eq=False, kw_only=True)
class MCDropout(Committee):
    """One network that drops hidden units at `rate`, at queries too (Gal and Ghahramani, 2016)."""

    rate: Share = 0.03

    def _network(self) -> Thinned:
        return Thinned(self._sizes, self.rate, self.rng)


@dataclass(eq=False, kw_only=True)
class BayesianNetwork(Committee):
    """Bayes by backprop (Blundell et al., 2015). `temperature` weighs the prior; 1 is the exact bound."""

    draws: Count = 1
    temperature: Positive = 0.01

    def _network(self) -> MeanField:
        return MeanField(self._sizes, 0.01, self.rng)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        divergence = self.network.divergence()  # type: ignore[operator]
        return super()._loss(x, y) + self.temperature * divergence / self.data.seen
