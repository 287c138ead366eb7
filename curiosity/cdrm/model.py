"""The Compressed Data Representation Model (CDRM), for data sets and for streams."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from scipy.spatial import KDTree

from ..estimator import Estimator
from ..networks import torch_generator
from ..transitions import Array
from .density import Density, Metric
from .langevin import Langevin, contrastive_loss, search
from .memory import Reservoir, standardize
from .network import MembershipNetwork

MAX_JOINT_OUTPUTS = 4
NO_DATA = 0.1
"""The kernel count below which a query has no data."""


@dataclass(frozen=True)
class CDRMSettings:
    hidden: tuple[int, ...] = (128, 128)
    bumps: int = 5
    min_width: float = 0.003
    joint: bool | None = None
    autoregressive: bool = False
    fit_steps: int = 2000
    stream_steps: int = 20
    batch_size: int = 256
    learning_rate: float = 3e-3
    negatives: Langevin = Langevin(steps=1, step_size=0.5, noise=2.0)
    inference: Langevin = Langevin(steps=5, step_size=1.0, noise=0.0)
    alpha: float = 0.4
    centres: int = 4096
    device: str = "cpu"


@numba.njit(cache=True, error_model="numpy")
def _epistemic(count: Array, peak: Array, heeded: Array, alpha: float) -> Array:
    """1 / sqrt(1 + neighbours * confidence), or 1 where there is no data or no valid output."""
    epistemic = np.ones(len(count))
    for row in range(len(count)):
        confidence = 0.0
        for output in range(len(heeded)):
            confidence += peak[row, output] * heeded[output]
        if count[row] > NO_DATA and confidence > alpha:
            epistemic[row] = (1 + count[row] * confidence) ** -0.5
    return epistemic


class CDRM(Estimator):
    """Learns which outputs are valid for an input, and how much data stands behind that."""

    def __init__(self, seed: int | np.random.Generator | None = None, **settings: Any) -> None:
        self.settings = CDRMSettings(**settings)
        super().__init__(seed)

    def _build(self, x_size: int, y_size: int) -> None:
        chosen = self.settings
        joint = y_size <= MAX_JOINT_OUTPUTS if chosen.joint is None else chosen.joint
        sizes = [x_size, *chosen.hidden, y_size]
        self.network = MembershipNetwork(
            sizes, chosen.bumps, joint, chosen.min_width, chosen.autoregressive, self.rng
        )
        self.network.to(chosen.device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), chosen.learning_rate, fused=True)
        self.generator = torch_generator(self.rng, chosen.device)
        self.summary = self.network.freeze()
        self.reservoir = Reservoir(x_size + y_size)
        self.density = Density(x_size, chosen.centres)
        self.x_size = x_size
        self.mean, self.scale = np.zeros(x_size + y_size), np.ones(x_size + y_size)
        self.heeded = np.full(y_size, 1 / y_size)
        self.focused = False
        self.scaled_at = 0
        self.losses: dict[str, float] = {}

    def focus(self, metric: Metric, outputs: Array) -> None:
        """From now on, takes EU's density in this metric and its confidence over these outputs only."""
        self.density.focus(metric)
        self.heeded = outputs / outputs.sum()
        self.focused = True

    def _fit(self, x: Array, y: Array) -> None:
        rows = self.remember(x, y)
        self.train(rows, self.settings.fit_steps, anneal=True)

    def _partial_fit(self, x: Array, y: Array) -> None:
        self.train(self.remember(x, y), self.settings.stream_steps)

    def remember(self, x: Array, y: Array) -> Array:
        """Adds rows to the memories, and returns them joined."""
        rows = np.hstack([x, y], dtype=np.float64)
        self.reservoir.add(rows, self.rng)
        if self.reservoir.seen >= 1.5 * self.scaled_at:
            self._rescale()
        self.density.add(np.ascontiguousarray(rows[:, : self.x_size]))
        return rows

    def _rescale(self) -> None:
        rows, self.scaled_at = self.reservoir.kept, self.reservoir.seen
        self.mean, self.scale = self.reservoir.units()
        if not self.focused:
            centre = self.mean[: self.x_size]
            metric = Metric.weighted(centre, centre, 1 / self.scale[: self.x_size])
            points = np.unique(metric(rows[:, : self.x_size]), axis=0)
            gaps = KDTree(points).query(points[:: len(points) // 256 + 1], k=[min(4, len(points))])[0]
            metric.matrix /= np.median(gaps) or 1.0
            self.density.focus(metric)

    def train(self, fresh: Array, steps: int, anneal: bool = False) -> None:
        """Takes gradient steps on batches that are half `fresh` rows and half remembered ones."""
        chosen = self.settings
        for step in range(steps):
            batch = self.reservoir.batch(fresh, chosen.batch_size, self.rng)
            rows = torch.from_numpy(standardize(batch, self.mean, self.scale)).to(chosen.device)
            positives = rows[:, self.x_size :].T.unflatten(0, (-1, self.network.group))
            landscape = self.network(rows[:, : self.x_size])
            loss, negative_phi = contrastive_loss(landscape, positives, chosen.negatives, self.generator)
            self.optimizer.param_groups[0]["lr"] = chosen.learning_rate * (1 - anneal * step / steps)
            self.optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
            self.optimizer.step()
            self.losses = {"contrastive_loss": loss.item(), "negative_phi": negative_phi.item()}
        self.summary = self.network.freeze()

    def moments(self, x: Array) -> tuple[Array, Array, Array]:
        """The network's mean and AU of each output in `y`'s units, and its peak phi, for unchecked rows."""
        mean, spread, peak = self.summary(standardize(x, self.mean, self.scale))
        scale = self.scale[self.x_size :]
        return mean * scale + self.mean[self.x_size :], spread * scale, peak

    def uncertainty(self, x: Array) -> tuple[Array, Array]:
        """EU `(n,)` and the network's AU `(n, k)` for unchecked rows: `predict` without the search."""
        _, aleatoric, peak = self.moments(x)
        return _epistemic(self.density.count(x), peak, self.heeded, self.settings.alpha), aleatoric

    @torch.no_grad()
    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        epistemic, aleatoric = self.uncertainty(x)
        device = self.settings.device
        landscape = self.network(torch.from_numpy(standardize(x, self.mean, self.scale)).to(device))
        candidates, phi = search(landscape, self.settings.inference, torch.Generator(device).manual_seed(0))
        best = candidates.take_along_dim(phi.argmax(0)[None, :, None], 0).flatten(0, 2).T.numpy(force=True)
        prediction = best * self.scale[self.x_size :] + self.mean[self.x_size :]
        prediction[epistemic == 1] = aleatoric[epistemic == 1] = np.nan
        return prediction, epistemic, aleatoric
