"""The two kinds of network that can stand for phi, and how each is trained."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ..common.arrays import Array
from ..common.networks import Adam, torch_generator
from ..common.reservoir import TrainingSet
from ..common.state import Stateful
from .encoder import ImageEncoder, is_image
from .langevin import contrastive_loss, plain_loss
from .network import EnergyFunction, MembershipNetwork
from .perceptron import Perceptron, PerceptronEnergy
from .settings import CDRMSettings
from .summary import Summary, moments

MAX_JOINT_OUTPUTS = 4
MIN_LOGIT = -10.0
BORDER = 0.25
"""Negatives lie up to this share of each input's range outside it."""


class Head(Stateful, ABC):
    """A network and its optimiser. Rows come and go in their own units; the network sees them standardised.

    Attributes:
        losses: Those of the latest gradient step.
    """

    state_keys = ("network", "optimizer", "generator", "losses")

    def __init__(
        self, x_shape: tuple[int, ...], data: TrainingSet, settings: CDRMSettings, rng: np.random.Generator
    ) -> None:
        self.data, self.settings = data, settings
        encoder = ImageEncoder(x_shape, rng) if is_image(x_shape) else None
        sizes = [
            encoder.size if encoder else data.inputs.stop,
            *settings.hidden,
            len(data.mean[data.outputs]),
        ]
        self.network: Any = self._network(sizes, encoder, rng).to(settings.device)
        self.optimizer = Adam(self.network.parameters(), settings.learning_rate)
        self.generator = torch_generator(rng)
        self.losses: dict[str, float] = {}

    @abstractmethod
    def _network(self, sizes: list[int], encoder: nn.Module | None, rng: np.random.Generator) -> nn.Module:
        """A new network, from the sizes of x, the hidden layers and y."""

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor, prior: float) -> Tensor:
        """The loss of a batch from `_split`. `prior` weighs a Dirichlet prior on a mixture's weights."""

    def _tensor(self, rows: Array) -> Tensor:
        return torch.from_numpy(self.data.standardize(rows)).to(self.settings.device)

    def _split(self, rows: Array) -> tuple[Tensor, Tensor]:
        """Each row's x, and its y as a candidate."""
        both = self._tensor(rows)
        y = both[:, self.data.outputs].T.contiguous().unflatten(0, (-1, self.network.group))
        return both[:, self.data.inputs], y

    def _contrast(self, energy: Any, y: Tensor) -> Tensor:
        criterion = contrastive_loss if self.settings.nce else plain_loss
        loss, negative_phi = criterion(energy, y, self.settings.negatives, self.generator)
        self.losses = {"contrastive_loss": loss.item(), "negative_phi": negative_phi.item()}
        return loss

    @torch.enable_grad()
    def train(self, fresh: Array, steps: int, rng: np.random.Generator, anneal: bool = False) -> None:
        """Takes gradient steps on batches that are half `fresh` rows and half remembered ones."""
        for step in range(steps):
            x, y = self._split(self.data.batch(fresh, self.settings.batch_size, rng))
            left = 1 - anneal * step / steps
            loss = self._loss(x, y, anneal * self.settings.weight_prior * left**2)
            self.optimizer.learning_rate = self.settings.learning_rate * left
            self.optimizer.step([loss], max_norm=1.0)

    def energy(self, x: Array) -> EnergyFunction:
        """Phi over y, for each row of `x`."""
        return self.network(self._tensor(x))

    def membership(self, rows: Array) -> Array:
        """Phi of each `[x, y]` row, or its least over outputs that are not joint."""
        x, y = self._split(rows)
        return self.network(x).phi(y[None])[0].amin(0).cpu().double().numpy()

    def outputs(self, candidates: Tensor) -> Array:
        """Candidates as `(n, candidates, k)` in `y`'s units, inside the range seen."""
        return self.data.to_outputs(by_query(candidates))


def by_query(candidates: Tensor) -> Array:
    return candidates.flatten(1, 2).permute(2, 0, 1).cpu().double().numpy()


class PerceptronHead(Head):
    """The paper's: one perceptron reads x and y together."""

    def _network(self, sizes: list[int], encoder: nn.Module | None, rng: np.random.Generator) -> nn.Module:
        return Perceptron(sizes, rng, encoder)

    def _loss(self, x: Tensor, y: Tensor, prior: float) -> Tensor:
        if not self.settings.negative_inputs or self.network.encoder:
            return self._contrast(self.network(x), y)
        box = self._range()
        border = BORDER * (box[1] - box[0])[self.data.inputs]
        box[:, self.data.inputs] += torch.stack([-border, border])
        # With nothing held fixed, whole rows are the candidates.
        return self._contrast(
            PerceptronEnergy(self.network.layers, x[:, :0], box), torch.cat([x.T[None], y], 1)
        )

    def _range(self) -> Tensor:
        return self._tensor(np.array([self.data.low, self.data.high]))

    def train(self, fresh: Array, steps: int, rng: np.random.Generator, anneal: bool = False) -> None:
        self.network.box.copy_(self._range()[:, self.data.outputs])
        super().train(fresh, steps, rng, anneal)


class MixtureHead(Head):
    """A trunk reads x and emits a Gaussian mixture over y, whose moments have a closed form."""

    def _network(self, sizes: list[int], encoder: nn.Module | None, rng: np.random.Generator) -> nn.Module:
        chosen, (inputs, *_, outputs) = self.settings, sizes
        if chosen.autoregressive and inputs < outputs:
            raise ValueError(f"autoregressive needs an input for each output, got {inputs} for {outputs}")
        joint = outputs <= MAX_JOINT_OUTPUTS if chosen.joint is None else chosen.joint
        return MembershipNetwork(
            sizes, chosen.bumps, joint, chosen.min_width, chosen.autoregressive, rng, encoder
        )

    def _loss(self, x: Tensor, y: Tensor, prior: float) -> Tensor:
        chosen, groups = self.settings, None
        if chosen.nce and len(y) > chosen.max_groups:
            groups = torch.randperm(len(y), generator=self.generator)[: chosen.max_groups].to(y.device)
        mixture, mean = self.network.read(x, groups)
        loss = self._contrast(mixture, y if groups is None else y[groups])
        loss = loss.sub(mixture.log_weight.mean(), alpha=prior) if prior and chosen.nce else loss
        return loss.add(mse_loss(mean, y), alpha=chosen.mean_weight) if chosen.mean_weight else loss

    @cached_property
    def summary(self) -> Summary:
        """The network as it stands, for compiled code."""
        return Summary(self.network, self.settings.alpha)

    def moments(self, x: Array) -> tuple[Array, Array, Array]:
        """The mean and AU of each output in `y`'s units, and its peak phi."""
        units = self.data.mean, self.data.scale
        return moments(x, self.summary.encode(x, *units), *units, self.summary.network)

    def ignore_inputs(self) -> None:
        """Starts from one normal for all of `data`: the best first guess for residuals."""
        self.network.ignore_inputs(self._tensor(self.data.kept)[:, self.data.outputs].std(0, correction=0))

    @torch.no_grad()
    def components(self, x: Array) -> tuple[Array, Array, Array]:
        """The weights, means and standard deviations of the components, `(n, bumps, k)`, in `y`'s units."""
        mixture, outputs = self.network(self._tensor(x)), self.data.outputs
        weight = by_query(mixture.log_weight.exp()[:, :, None].expand_as(mixture.centre))
        mean, scale = self.data.mean[outputs], self.data.scale[outputs]
        return weight, mean + scale * by_query(mixture.centre), scale * by_query(mixture.width)

    @torch.no_grad()
    def log_likelihood(self, rows: Array) -> Array:
        """Of each `[x, y]` row, per output and up to a constant. A floor bounds what one row can cost."""
        x, y = self._split(rows)
        logit = self.network(x).logit(y[None])[0].div(self.network.group).clamp(min=MIN_LOGIT).mean(0)
        return logit.cpu().numpy() - np.log(self.data.scale[self.data.outputs]).mean()

    def train(self, fresh: Array, steps: int, rng: np.random.Generator, anneal: bool = False) -> None:
        vars(self).pop("summary", None)
        super().train(fresh, steps, rng, anneal)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).pop("summary", None)
        super().load_state_dict(state)
