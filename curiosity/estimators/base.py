"""What the baselines share: memory, units, and one training loop."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ..common.arrays import Array
from ..common.estimator import BuiltInEstimator
from ..common.networks import torch_generator
from ..common.reservoir import TrainingSet
from ..common.validation import Count, Positive, check_fields


@dataclass(eq=False)
class Baseline(BuiltInEstimator):
    """An estimator that works on standardised rows. Its fields are its settings."""

    state_keys: ClassVar[tuple[str, ...]] = ("data",)

    seed: Any = None

    def __post_init__(self) -> None:
        super().__init__(self.seed)
        check_fields(self)

    def _build(self, x_size: int, y_size: int) -> None:
        self.x_size, self.y_size = x_size, y_size
        self.data = TrainingSet(x_size, y_size)

    def _fit(self, x: Array, y: Array) -> None:
        self._learn(self._remember(x, y), streaming=False)

    def _partial_fit(self, x: Array, y: Array) -> None:
        self._learn(self._remember(x, y), streaming=True)

    def _remember(self, x: Array, y: Array) -> Array:
        rows = np.hstack([x, y])
        self.data.add(rows, self.rng)
        self.data.rescale()
        return rows

    def _split(self, rows: Array) -> list[Array]:
        """Standardised x and y."""
        return np.hsplit(self.data.standardize(rows), [self.x_size])

    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        prediction, epistemic_sd, noise = self._estimate(self.data.standardize(x))
        overall = np.sqrt(np.square(epistemic_sd, dtype=np.float64).mean(axis=1))
        aleatoric = self.data.limit_noise(noise * self.data.scale[self.data.outputs])
        return self.data.to_outputs(prediction), 1 - 1 / (1 + overall), aleatoric

    @abstractmethod
    def _learn(self, fresh: Array, streaming: bool) -> None:
        """Learns from rows that the reservoir has just been offered."""

    @abstractmethod
    def _estimate(self, x: Array) -> tuple[Array, Array, Array]:
        """The prediction, its sd s (EU is s / (1 + s)) and the noise's sd, standardised, each `(n, k)`."""


@dataclass(eq=False)
class Trained(Baseline):
    """A baseline that learns by gradient steps. The defaults are CDRM's, so all have the same budget.

    Attributes:
        fit_steps: Gradient steps of `fit`, over which the learning rate falls to 0.
        stream_steps: Gradient steps of each `partial_fit`.
        batch_size: Rows in a step.
        learning_rate: Adam's.
    """

    state_keys: ClassVar[tuple[str, ...]] = ("generator", "network", "optimizer")

    _: KW_ONLY
    fit_steps: Count = 2000
    stream_steps: Count = 20
    batch_size: Count = 256
    learning_rate: Positive = 6e-3

    def _build(self, x_size: int, y_size: int) -> None:
        super()._build(x_size, y_size)
        self.generator = torch_generator(self.rng)
        self.network = self._network()
        self.optimizer = torch.optim.Adam(self.network.parameters(), self.learning_rate, fused=True)

    @torch.enable_grad()
    def _learn(self, fresh: Array, streaming: bool) -> None:
        steps = self.stream_steps if streaming else self.fit_steps
        for step in range(steps):
            x, y = self._split(self.data.batch(fresh, self.batch_size, self.rng))
            self.optimizer.param_groups[0]["lr"] = self.learning_rate * (1 if streaming else 1 - step / steps)
            self.optimizer.zero_grad()
            self._loss(torch.from_numpy(x), torch.from_numpy(y)).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
            self.optimizer.step()

    @torch.no_grad()
    def _estimate(self, x: Array) -> tuple[Array, Array, Array]:
        # The same draws for every query: an answer depends on neither its batch nor earlier calls.
        prediction, epistemic_sd, noise = self._answer(torch.from_numpy(x), torch.Generator().manual_seed(0))
        return prediction.numpy(), epistemic_sd.numpy(), noise.numpy()

    @abstractmethod
    def _network(self) -> nn.Module:
        """Makes the parameters."""

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The loss of a standardised batch."""

    @abstractmethod
    def _answer(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """`_estimate`, on tensors."""
