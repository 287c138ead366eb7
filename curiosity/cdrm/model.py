"""The Compressed Data Representation Model (CDRM), for data sets and for streams."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import mse_loss

from ..common.arrays import Array
from ..common.estimator import Estimator, Seed, require_counts
from ..common.networks import Adam, torch_generator
from ..common.reservoir import Reservoir, standardize
from .density import Density, Metric
from .early_stopping import may_memorize, safe_steps
from .encoder import ImageEncoder, is_image
from .langevin import contrastive_loss, find_modes, plain_loss
from .network import MembershipNetwork
from .paper import KernelDensity, Perceptron, Visited
from .settings import PRESETS, CDRMSettings
from .summary import Summary, moments
from .support import Support

MAX_JOINT_OUTPUTS = 4
MAX_GROUPS = 32
"""Of more outputs than this, each step draws negatives for a random few."""
KERNEL_FLOOR = 0.1
"""A focused model cuts its kernel's tail, or a much visited room would hide the new one behind its wall."""


@dataclass(frozen=True)
class Modes:
    """The distinct outcomes of `n` queries, heaviest first. Both arrays are `(n, bumps, *y_shape)`.

    Attributes:
        value: Each mode's peak in `y`'s units; NaN where there are no more modes.
        weight: Each mode's share of the outcomes, or 0. Joint outputs have the same shares.
    """

    value: Array
    weight: Array


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def from_evidence(count: Array, peak: Array, heeded: Array, alpha: float) -> Array:
    """EU: 1 / sqrt(1 + neighbours * confidence), or 1 where there is no data or no valid output."""
    epistemic = np.ones(len(count))
    for row in range(len(count)):
        confidence = 0.0
        for output in range(len(heeded)):
            confidence += peak[row, output] * heeded[output]
        if confidence > alpha:
            epistemic[row] = 1 / np.sqrt(1 + count[row] * confidence)
    return epistemic


class CDRM(Estimator):
    """Learns which outputs are valid for an input, and how much data stands behind that (An et al., 2025).

    Args:
        seed: Fixes all randomness.
        preset: `"default"`, or `"paper"` for Equations 4 and 5 and Algorithm 1 as published.
        **settings: Fields of `CDRMSettings`, which override the preset's.
    """

    def __init__(self, seed: Seed = None, preset: str = "default", **settings: Any) -> None:
        super().__init__(seed)
        if preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, got {preset!r}")
        self.settings = CDRMSettings(**PRESETS[preset] | settings)

    def _arguments(self) -> dict[str, Any]:
        return asdict(self.settings) | {"device": str(self.settings.device)}

    def _network(self, x_size: int, y_size: int) -> Any:
        chosen = self.settings
        encoder = ImageEncoder(self.x_shape or (), self.rng) if self.images else None
        sizes = [encoder.size if encoder else x_size, *chosen.hidden, y_size]
        if chosen.head == "mlp":
            return Perceptron(sizes, self.rng, encoder)
        if chosen.autoregressive and sizes[0] < y_size:
            raise ValueError(f"autoregressive needs an input for each output, got {x_size} for {y_size}")
        joint = y_size <= MAX_JOINT_OUTPUTS if chosen.joint is None else chosen.joint
        return MembershipNetwork(
            sizes, chosen.bumps, joint, chosen.min_width, chosen.autoregressive, self.rng, encoder
        )

    def _build(self, x_size: int, y_size: int) -> None:
        chosen = self.settings
        self.images = is_image(self.x_shape or ())
        self.network = self._network(x_size, y_size).to(chosen.device)
        self.optimizer = Adam(self.network.parameters(), chosen.learning_rate)
        self.generator = torch_generator(self.rng)
        self._summarize()
        self.reservoir = Reservoir(x_size + y_size)
        affordable = 2**24 // x_size + 64 if self.images else chosen.centres  # a centre keeps all its pixels
        self.density = Density(x_size, min(chosen.centres, affordable))
        self.support, self.kde = Support(self.density), KernelDensity()
        self.x_size = x_size
        self.mean, self.scale = np.zeros(x_size + y_size), np.ones(x_size + y_size)
        self.emphasis = np.ones(x_size)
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
        steps = self.settings.fit_steps
        if self.settings.closed_form and may_memorize(x, steps * self.settings.batch_size):
            pilot = CDRM(deepcopy(self.rng), **self._arguments())
            pilot.start(self.x_shape or (), self.y_shape)
            steps = safe_steps(pilot, x, y)
        self.train(self.remember(x, y), steps, anneal=True)

    def _partial_fit(self, x: Array, y: Array) -> None:
        self.train(self.remember(x, y), self.settings.stream_steps)

    def remember(self, x: Array, y: Array) -> Array:
        """Adds rows to the memories, and returns them joined."""
        rows = np.hstack([x, y], dtype=np.float64)
        self.reservoir.add(rows, self.rng)
        if self.reservoir.seen >= 1.5 * self.scaled_at:
            self._rescale()
        self.density.add(np.ascontiguousarray(x))
        if not self.focused:
            self.support.normalize(self.reservoir.kept[:, : self.x_size], self.reservoir.seen)
        return rows

    def _rescale(self) -> None:
        rows, self.scaled_at = self.reservoir.kept, self.reservoir.seen
        self.mean, self.scale = self.reservoir.units()
        inputs = slice(self.x_size)
        if self.images:  # a convolution needs all pixels in one unit
            self.mean[inputs], self.scale[inputs] = rows[:, inputs].mean(), rows[:, inputs].std() or 1.0
        if not self.focused:
            self.support.calibrate(rows[:, inputs], self.mean[inputs], self.scale[inputs])
        self.scale[inputs] /= self.emphasis
        if not self.settings.closed_form:
            self.kde.calibrate(rows[:, inputs], self.settings.bandwidth)

    def _summarize(self) -> None:
        if self.settings.head == "bumps":
            self.summary = Summary(self.network, self.settings.alpha)

    def _tensor(self, rows: Array) -> Tensor:
        return torch.from_numpy(standardize(rows, self.mean, self.scale)).to(self.settings.device)

    def _split(self, rows: Array) -> tuple[Tensor, Tensor]:
        """Each row's x, and its y as a candidate."""
        both = self._tensor(rows)
        return both[:, : self.x_size], both[:, self.x_size :].T.contiguous().unflatten(
            0, (-1, self.network.group)
        )

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        chosen, groups = self.settings, None
        if chosen.nce and len(y) > MAX_GROUPS:
            groups = torch.randperm(len(y), generator=self.generator)[:MAX_GROUPS].to(y.device)
        landscape, mean = self.network.read(x, groups) if chosen.head == "bumps" else (self.network(x), y)
        criterion = contrastive_loss if chosen.nce else plain_loss
        loss, negative_phi = criterion(
            landscape, y if groups is None else y[groups], chosen.negatives, self.generator
        )
        self.losses = {"contrastive_loss": loss.item(), "negative_phi": negative_phi.item()}
        return loss.add(mse_loss(mean, y), alpha=chosen.mean_weight) if chosen.mean_weight else loss

    @torch.enable_grad()
    def train(self, fresh: Array, steps: int, anneal: bool = False) -> None:
        """Takes gradient steps on batches that are half `fresh` rows and half remembered ones."""
        chosen = self.settings
        if chosen.head == "mlp":
            ranges = np.array([self.reservoir.low, self.reservoir.high])
            self.network.box.copy_(self._tensor(ranges)[:, self.x_size :])
        for step in range(steps):
            loss = self._loss(*self._split(self.reservoir.batch(fresh, chosen.batch_size, self.rng)))
            self.optimizer.learning_rate = chosen.learning_rate * (1 - anneal * step / steps)
            self.optimizer.step([loss], max_norm=1.0)
        self._summarize()

    def moments(self, x: Array) -> tuple[Array, Array, Array]:
        """The network's mean and AU of each output in `y`'s units, and its peak phi, for unchecked rows."""
        units = self.mean, self.scale
        return moments(x, self.summary.encode(x, *units), *units, self.summary.network)

    def uncertainty(self, x: Array) -> tuple[Array, Array]:
        """EU `(n,)` and the network's AU `(n, k)` for unchecked rows: `predict` without the search."""
        _, aleatoric, peak = self.moments(x)
        ranges = self.reservoir.low[: self.x_size], self.reservoir.high[: self.x_size]
        count = self.density.count(x, KERNEL_FLOOR) if self.focused else self.support.count(x, *ranges)
        return from_evidence(count, peak, self.heeded, self.settings.alpha), aleatoric

    @torch.no_grad()
    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        if not self.settings.closed_form:
            bases = self.kde.base(x, self.reservoir.kept[:, : self.x_size])
            answers = [found.equation_5(base) for found, base in zip(self._visit(x), bases, strict=True)]
            prediction, epistemic, aleatoric = map(np.array, zip(*answers, strict=True))
            return prediction, epistemic, aleatoric
        epistemic, aleatoric = self.uncertainty(x)
        landscape = self.network(self._tensor(x))
        path = self.settings.inference.search(landscape)[0].flatten(0, 1)
        best = path.take_along_dim(landscape.logit(path).argmax(0)[None, :, None], 0)
        prediction, aleatoric = self.reservoir.confine(self._outputs(best)[:, 0], aleatoric)
        prediction[epistemic == 1] = aleatoric[epistemic == 1] = np.nan
        return prediction, epistemic, aleatoric

    def _visit(self, x: Array) -> Iterator[Visited]:
        """Runs Algorithm 1 for each row."""
        for row in x:
            landscape = self.network(self._tensor(row[None]))
            path = self.settings.inference.search(landscape)[0]
            candidates, shape = path.flatten(0, 1), path.shape[:2]
            phi = landscape.phi(candidates).amin(1).view(shape).double().numpy(force=True)
            yield Visited.collect(self._outputs(candidates).reshape(*shape, -1), phi, self.settings.alpha)

    def _outputs(self, candidates: Tensor) -> Array:
        """Candidates as `(n, candidates, k)` in `y`'s units, inside the range seen."""
        outputs = slice(self.x_size, None)
        y = _by_query(candidates) * self.scale[outputs] + self.mean[outputs]
        return y.clip(self.reservoir.low[outputs], self.reservoir.high[outputs])

    def _shaped(self, chunks: list[Array]) -> Array:
        return np.concatenate(chunks).reshape(-1, chunks[0].shape[1], *self.y_shape)

    @torch.no_grad()
    def membership(self, x: ArrayLike, y: ArrayLike) -> Array:
        """The network's phi for each pair, `(n,)`, or its least over outputs that are not joint.

        A pair is valid where this is above `alpha` and `predict` finds data.
        """
        queries = self._queries(x)
        rows = np.hstack([queries, self._pairs(x, y)[1].reshape(len(queries), -1)])
        pairs = map(self._split, self._chunks(rows))
        return torch.cat([self.network(x).phi(y[None])[0].amin(0) for x, y in pairs]).cpu().double().numpy()

    @torch.no_grad()
    def sample(self, x: ArrayLike, count: int = 1, seed: Seed = None, extrapolate: bool = False) -> Array:
        """Draws outputs for each row of `x`, `(n, count, *y_shape)`, and NaN where there is no data.

        Args:
            x: The queries.
            count: How many outputs to draw for each.
            seed: For the draws. The model's own generator is left alone.
            extrapolate: Whether to draw the network's guess where there is no data. Needs `closed_form`.
        """
        require_counts(count=count)
        queries, rng = self._queries(x), np.random.default_rng(seed)
        if not self.settings.closed_form:
            nothing = np.full((1, len(self.heeded)), np.nan)
            sets = (found.valid if len(found.valid) else nothing for found in self._visit(queries))
            return self._shaped([rng.choice(valid, (1, count)) for valid in sets])
        generator, chunks = torch_generator(rng), []
        for chunk in self._chunks(queries):
            landscape = self.network(self._tensor(chunk))
            drawn = landscape.draw(count, self.settings.min_width, self.settings.alpha, generator)
            chunks.append(self._outputs(drawn))
            if not extrapolate:
                chunks[-1][self.uncertainty(chunk)[0] == 1] = np.nan
        return self._shaped(chunks)

    @torch.no_grad()
    def valid_set(self, x: ArrayLike, count: int = 256) -> list[Array]:
        """For each row of `x`, distinct outputs with phi above `alpha`, `(m, *y_shape)`; none without data.

        They are the valid ones of `count` samples or, without `closed_form`, all that Algorithm 1 visits.
        """
        queries = self._queries(x)
        if not self.settings.closed_form:
            return [found.valid.reshape(-1, *self.y_shape) for found in self._visit(queries)]
        sets = []
        for row, drawn in zip(np.asarray(x), self.sample(x, count, seed=0), strict=True):
            y = np.unique(drawn[~np.isnan(drawn.reshape(count, -1)[:, 0])], axis=0)
            sets.append(y[self.membership([row] * len(y), y) > self.settings.alpha] if len(y) else y)
        return sets

    @torch.no_grad()
    def modes(self, x: ArrayLike, min_weight: float = 0.02) -> Modes:
        """The separate peaks of the valid set of each row of `x`, of those with at least `min_weight`."""
        chosen, values, weights = self.settings, [], []
        for chunk in self._chunks(self._queries(x)):
            landscape = self.network(self._tensor(chunk))
            peaks, shares = find_modes(landscape, chosen.inference, chosen.alpha, chosen.bumps)
            shares, order = shares.sort(dim=0, descending=True, stable=True)
            values.append(self._outputs(peaks.take_along_dim(order, 0)))
            weights.append(_by_query(shares))
            if chosen.closed_form:
                weights[-1][self.uncertainty(chunk)[0] == 1] = 0
        value, weight = self._shaped(values), self._shaped(weights)
        absent = (weight < min_weight) | (weight == 0)
        return Modes(np.where(absent, np.nan, value), np.where(absent, 0.0, weight))


def _by_query(candidates: Tensor) -> Array:
    return candidates.flatten(1, 2).permute(2, 0, 1).cpu().double().numpy()
