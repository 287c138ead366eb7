"""Single networks whose outputs describe a distribution."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..cdrm.network import MembershipNetwork
from ..common.networks import mlp
from ..common.validation import Count, Positive
from .base import Trained
from .committees import MIN_NOISE


@dataclass(eq=False, kw_only=True)
class EvidentialRegression(Trained):
    """A normal-inverse-gamma belief (Amini et al., 2020). `penalty` weighs evidence given for errors.

    AU is the width of the predictive Student t and the epistemic sd is 1 / sqrt(nu), as Meinert et al. (2023)
    advise: the likelihood does not pin down the original paper's two variances.
    """

    hidden: tuple[Count, ...] = (128, 128)
    penalty: Positive = 0.3

    def _network(self) -> nn.Module:
        return mlp([self.x_size, *self.hidden, 4 * self.y_size], self.rng, 0.1)

    def _belief(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The mean, nu, alpha, and the Student t's width."""
        mean, nu, alpha, log_beta = self.network(x).chunk(4, -1)
        nu, alpha = softplus(nu) + 1e-6, softplus(alpha) + 1
        variance = log_beta.clamp(max=6).exp() * (1 + nu) / (alpha * nu)
        return mean, nu, alpha, (variance + MIN_NOISE**2).sqrt()

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        mean, nu, alpha, width = self._belief(x)
        likelihood = torch.distributions.StudentT(2 * alpha, mean, width, validate_args=False).log_prob(y)
        return (self.penalty * (y - mean).abs() * (2 * nu + alpha) - likelihood).mean()

    def _answer(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        mean, nu, _, width = self._belief(x)
        return mean, nu.rsqrt(), width


@dataclass(eq=False, kw_only=True)
class MixtureDensityNetwork(Trained):
    """A Gaussian mixture fitted by likelihood (Bishop, 1994), on the same network as CDRM.

    It predicts its tallest component. AU is the mixture's spread, and the epistemic sd is the spread of the
    components' means (Choi et al., 2018).
    """

    hidden: tuple[Count, ...] = (128, 128)
    components: Count = 5

    def _network(self) -> nn.Module:
        sizes = [self.x_size, *self.hidden, self.y_size]
        return MembershipNetwork(sizes, self.components, True, MIN_NOISE, False, self.rng)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.network(x).logit(y.T[None, None]).mean()

    def _answer(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        mixture = self.network(x)
        weight, centre, width = mixture.log_weight.exp(), mixture.centre[:, 0], mixture.width[:, 0]
        between = (weight * (centre - (weight * centre).sum(0)).square()).sum(0)
        tallest = centre.take_along_dim(mixture.logit(mixture.centre).argmax(0)[None], 0)[0]
        return tallest.T, between.sqrt().T, (between + (weight * width.square()).sum(0)).sqrt().T
