"""What the baselines share: memory, units, and one training loop."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn

from ..common.arrays import Array
from ..common.estimator import Estimator, Seed, require_counts, require_positive
from ..common.networks import torch_generator
from ..common.reservoir import Reservoir, standardize


@dataclass(eq=False)
class Baseline(Estimator):
    """An estimator that works on standardised rows. Its fields are its settings."""

    seed: Seed = None

    def __post_init__(self) -> None:
        super().__init__(self.seed)
        for kind, require in ((int, require_counts), (float, require_positive)):
            require(**{field.name: getattr(self, field.name) for field in fields(self) if field.type is kind})

    def _build(self, x_size: int, y_size: int) -> None:
        self.x_size, self.y_size = x_size, y_size
        self.reservoir = Reservoir(x_size + y_size)
        self.scaled_at = 0

    def _fit(self, x: Array, y: Array) -> None:
        self._learn(self._remember(x, y), streaming=False)

    def _partial_fit(self, x: Array, y: Array) -> None:
        self._learn(self._remember(x, y), streaming=True)

    def _remember(self, x: Array, y: Array) -> Array:
        rows = np.hstack([x, y])
        self.reservoir.add(rows, self.rng)
        if self.reservoir.seen >= 1.5 * self.scaled_at:
            self.scaled_at = self.reservoir.seen
            self.mean, self.scale = self.reservoir.units()
        return rows

    def _split(self, rows: Array) -> list[Array]:
        """Standardised x and y."""
        return np.hsplit(standardize(rows, self.mean, self.scale), [self.x_size])

    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        prediction, doubt, noise = self._estimate(standardize(x, self.mean, self.scale))
        mean, scale = self.mean[self.x_size :], self.scale[self.x_size :]
        prediction, aleatoric = self.reservoir.confine(prediction * scale + mean, noise * scale)
        overall = np.sqrt(np.square(doubt, dtype=np.float64).mean(axis=1))
        return prediction, 1 - 1 / (1 + overall), aleatoric

    @abstractmethod
    def _learn(self, fresh: Array, streaming: bool) -> None:
        """Learns from rows that the reservoir has just been offered."""

    @abstractmethod
    def _estimate(self, x: Array) -> tuple[Array, Array, Array]:
        """The prediction, its doubt s (EU is s / (1 + s)) and the noise's sd, standardised, each `(n, k)`."""


@dataclass(eq=False)
class Trained(Baseline):
    """A baseline that learns by gradient steps. The defaults are CDRM's, so all have the same budget.

    Attributes:
        fit_steps: Gradient steps of `fit`, over which the learning rate falls to 0.
        stream_steps: Gradient steps of each `partial_fit`.
        batch_size: Rows in a step.
        learning_rate: Adam's.
    """

    _: KW_ONLY
    fit_steps: int = 2000
    stream_steps: int = 20
    batch_size: int = 256
    learning_rate: float = 6e-3

    def _build(self, x_size: int, y_size: int) -> None:
        super()._build(x_size, y_size)
        self.generator = torch_generator(self.rng)
        self.network = self._network()
        self.optimizer = torch.optim.Adam(self.network.parameters(), self.learning_rate, fused=True)

    @torch.enable_grad()
    def _learn(self, fresh: Array, streaming: bool) -> None:
        steps = self.stream_steps if streaming else self.fit_steps
        for step in range(steps):
            x, y = self._split(self.reservoir.batch(fresh, self.batch_size, self.rng))
            self.optimizer.param_groups[0]["lr"] = self.learning_rate * (1 if streaming else 1 - step / steps)
            self.optimizer.zero_grad()
            self._loss(torch.from_numpy(x), torch.from_numpy(y)).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
            self.optimizer.step()

    @torch.no_grad()
    def _estimate(self, x: Array) -> tuple[Array, Array, Array]:
        # The same draws for every query: an answer depends on neither its batch nor earlier calls.
        prediction, doubt, noise = self._answer(torch.from_numpy(x), torch.Generator().manual_seed(0))
        return prediction.numpy(), doubt.numpy(), noise.numpy()

    @abstractmethod
    def _network(self) -> nn.Module:
        """Makes the parameters."""

    @abstractmethod
    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The loss of a standardised batch."""

    @abstractmethod
    def _answer(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """`_estimate`, on tensors."""
