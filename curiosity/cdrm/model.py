"""The Compressed Data Representation Model (CDRM), for data sets and for streams."""

from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..common.arrays import Array
from ..common.estimator import BuiltInEstimator, Seed
from ..common.names import look_up
from ..common.reservoir import TrainingSet
from ..common.validation import Count, check
from .density import Density, Metric
from .early_stopping import safe_steps
from .encoder import is_image
from .heads import MixtureHead, PerceptronHead, by_query
from .langevin import find_modes
from .settings import PRESETS, CDRMSettings
from .support import GatedDensity
from .uncertainty import ClosedForm, Equation5


@dataclass(frozen=True)
class Modes:
    """The distinct outcomes of `n` queries, heaviest first. Both arrays are `(n, bumps, *y_shape)`.

    Attributes:
        value: Each mode's peak in `y`'s units; NaN where there are no more modes.
        weight: Each mode's share of the outcomes, or 0. Joint outputs have the same shares.
    """

    value: Array
    weight: Array


class CDRM(BuiltInEstimator):
    """Learns which outputs are valid for an input, and how much data stands behind that (An et al., 2025).

    Args:
        seed: Fixes all randomness.
        preset: `"default"`, or `"paper"` for Equations 4 and 5 and Algorithm 1 as published.
        **settings: Fields of `CDRMSettings`, which override the preset's.

    Attributes:
        data: A sample of the rows seen, and their units.
        head: The network for phi: a Gaussian mixture, or the paper's perceptron.
        density: Kernel counts of the inputs, with or without a gate where the data end.
        rule: Turns those into EU and AU: in closed form, or by the paper's Equation 5.
        input_gain: Multiplies each standardised input.
    """

    state_keys = ("data", "head", "density", "rule")

    def __init__(self, seed: Seed = None, preset: str = "default", **settings: Any) -> None:
        super().__init__(seed)
        self.settings = CDRMSettings(**look_up("preset", preset, PRESETS) | settings)

    def _arguments(self) -> dict[str, Any]:
        return asdict(self.settings) | {"device": str(self.settings.device)}

    def _build(self, x_size: int, y_size: int) -> None:
        chosen, x_shape = self.settings, self.x_shape or ()
        self.data = data = TrainingSet(x_size, y_size)
        self.head: Any = (PerceptronHead if chosen.head == "mlp" else MixtureHead)(
            x_shape, data, chosen, self.rng
        )
        # A centre keeps all the pixels of an image.
        centres = min(chosen.centres, 2**24 // x_size + 64) if is_image(x_shape) else chosen.centres
        self.density = (
            GatedDensity(data, centres) if chosen.gated else Density(x_size, centres, chosen.kernel_floor)
        )
        self.rule: Any = (ClosedForm if chosen.closed_form else Equation5)(self.head, self.density)
        self.input_gain = np.ones(x_size)

    def set_metric(self, metric: Metric, outputs: Array) -> None:
        """From now on, takes EU's counts in this metric, and its confidence over the flagged outputs only."""
        self.density.set_metric(metric)
        self.rule.output_weights = outputs / outputs.sum()

    def _fit(self, x: Array, y: Array) -> None:
        chosen = self.settings
        steps = safe_steps(self._untrained_copy, x, y, chosen) if chosen.closed_form else chosen.fit_steps
        self.train(self.remember(x, y), steps, anneal=True)

    def _untrained_copy(self) -> "CDRM":
        model = CDRM(deepcopy(self.rng), **self._arguments())
        model.start(self.x_shape or (), self.y_shape)
        return model

    def _partial_fit(self, x: Array, y: Array) -> None:
        self.train(self.remember(x, y), self.settings.stream_steps)

    def remember(self, x: Array, y: Array) -> Array:
        """Adds rows to the memories, and returns them joined."""
        rows, data = np.hstack([x, y], dtype=np.float64), self.data
        data.add(rows, self.rng)
        if data.rescale():
            if is_image(self.x_shape or ()):  # a convolution needs all pixels in one unit
                pixels = data.kept[:, data.inputs]
                data.mean[data.inputs], data.scale[data.inputs] = pixels.mean(), pixels.std() or 1.0
            self.density.calibrate()
            self.rule.calibrate()
            data.scale[data.inputs] /= self.input_gain
        self.density.add(np.ascontiguousarray(x))
        return rows

    def train(self, fresh: Array, steps: int, anneal: bool = False) -> None:
        """Takes gradient steps. Half of each batch comes from `fresh`, the rows that `remember` returned."""
        self.head.train(fresh, steps, self.rng, anneal)

    @torch.no_grad()
    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        return self.rule.predict(x)

    def _shaped(self, chunks: list[Array]) -> Array:
        return np.concatenate(chunks).reshape(-1, chunks[0].shape[1], *self.y_shape)

    @torch.no_grad()
    def membership(self, x: ArrayLike, y: ArrayLike) -> Array:
        """The network's phi for each pair, `(n,)`, or its least over outputs that are not joint.

        A pair is valid where this is above `alpha` and `predict` finds data.
        """
        queries = self._queries(x)
        rows = np.hstack([queries, self._pairs(x, y)[1].reshape(len(queries), -1)])
        return np.concatenate([self.head.membership(chunk) for chunk in self._chunks(rows)])

    @torch.no_grad()
    def sample(self, x: ArrayLike, count: int = 1, seed: Seed = None, extrapolate: bool = False) -> Array:
        """Draws outputs for each row of `x`, `(n, count, *y_shape)`, and NaN where there is no data.

        Args:
            x: The queries.
            count: How many outputs to draw for each.
            seed: For the draws. The model's own generator is left alone.
            extrapolate: Whether to draw the network's guess where there is no data. Needs `closed_form`.
        """
        chunks, rng = self._chunks(self._queries(x)), np.random.default_rng(seed)
        return self._shaped(list(self.rule.sample(chunks, check("count", count, Count), rng, extrapolate)))

    @torch.no_grad()
    def valid_set(self, x: ArrayLike, count: int = 256) -> list[Array]:
        """For each row of `x`, distinct outputs with phi above `alpha`, `(m, *y_shape)`; none without data.

        They are the valid ones of `count` samples or, without `closed_form`, all that Algorithm 1 visits.
        """
        chunks, count = self._chunks(self._queries(x)), check("count", count, Count)
        return [y.reshape(-1, *self.y_shape) for chunk in chunks for y in self.rule.valid_sets(chunk, count)]

    @torch.no_grad()
    def modes(self, x: ArrayLike, min_weight: float = 0.02) -> Modes:
        """The separate peaks of the valid set of each row of `x`, of those with at least `min_weight`."""
        chosen, values, weights = self.settings, [], []
        for chunk in self._chunks(self._queries(x)):
            peaks, shares = find_modes(self.head.energy(chunk), chosen.inference, chosen.alpha, chosen.bumps)
            shares, order = shares.sort(dim=0, descending=True, stable=True)
            values.append(self.head.outputs(peaks.take_along_dim(order, 0)))
            weights.append(by_query(shares))
            weights[-1][self.rule.lacks_data(chunk)] = 0
        value, weight = self._shaped(values), self._shaped(weights)
        absent = (weight < min_weight) | (weight == 0)
        return Modes(np.where(absent, np.nan, value), np.where(absent, 0.0, weight))
