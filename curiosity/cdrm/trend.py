"""A cross-validated estimate of the mean output, which leaves the mixture only the residuals to learn.

On few rows, a mixture overfits its widths long before it has learned its mean. And the errors on held-out
rows show the noise as new rows will meet it, which the errors on training rows do not.
"""

from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, silu

from ..common.arrays import Array
from ..common.networks import Adam, Network
from ..common.state import Stateful
from .neighbours import FOLDS, nearest, row_labels

HIDDEN = (64, 64)
LEARNING_RATE = 0.02
WEIGHT_DECAY = 0.05
GROUP_LASSO = 0.05
MAX_BINS = 160
"""Over all inputs."""
NEIGHBOURS = 16
MAX_ROWS = 32768
"""That are kept as neighbours."""


def _forward(x: Tensor, weights: list[Tensor]) -> Tensor:
    """Each member's outputs, `(FOLDS, n, k)`. Weights and biases alternate."""
    for depth, (weight, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        x = torch.baddbmm(bias.to(x), (silu(x) if depth else x).expand(FOLDS, -1, -1), weight.to(x))
    return x


def _quantile_bins(x: Array) -> Array:
    """The column, start and width of each bin, `(3, bins)`. A column of two values needs none."""
    columns = [column for column in range(x.shape[1]) if len(np.unique(x[:, column])) > 2]
    count = int(min(len(x) ** 0.5 / 3, MAX_BINS / max(len(columns), 1)))
    edges = {column: np.unique(np.quantile(x[:, column], np.linspace(0, 1, count + 1))) for column in columns}
    bins = [(column, low, high - low) for column in columns for low, high in pairwise(edges[column])]
    return np.reshape(bins, (-1, 3)).T


@torch.no_grad()
def _shrink(weights: list[Tensor], rate: float) -> None:
    """Weight decay, and a group lasso that drops the features that do not help."""
    for weight in weights[::2]:
        weight.mul_(1 - WEIGHT_DECAY * rate)
    weights[0].mul_((1 - GROUP_LASSO * rate / weights[0].norm(dim=2, keepdim=True)).clamp_(min=0))


@torch.enable_grad()
def _train(x: Tensor, y: Tensor, folds: Array, steps: int, rng: np.random.Generator) -> list[Tensor]:
    """One network for each fold, trained on the others. Returns the running average that held out best."""
    weights: list[Tensor] = list(Network([x.shape[1], *HIDDEN, y.shape[1]], rng, FOLDS).parameters())
    weights[0].data *= 0.5
    weights[-2].data *= 0.1
    optimizer, average = Adam(weights, LEARNING_RATE), [weight.detach().clone() for weight in weights]
    size = steps, int(np.clip(len(x) // 128, 64, 256))
    batches = torch.from_numpy(
        np.stack([rng.choice(np.flatnonzero(folds != f), size) for f in range(FOLDS)], 1)
    )
    held = [rows[:512] for rows in (rng.permutation(np.flatnonzero(folds == f)) for f in range(FOLDS))]
    held_rows = torch.from_numpy(np.stack([np.resize(rows, max(map(len, held))) for rows in held]))
    best, least, best_step = average, np.inf, 0
    for step, rows in enumerate(batches, 1):
        optimizer.learning_rate = LEARNING_RATE * min(1, 2 * (1 - (step - 1) / steps))
        optimizer.step([mse_loss(_forward(x[rows], weights), y[rows])])
        _shrink(weights, optimizer.learning_rate)
        for mean, weight in zip(average, weights, strict=True):
            mean.lerp_(weight.detach(), min(1, 8 / step))
        if step % (5 if step < 50 else 25) == 0 or step == steps:
            if (error := mse_loss(_forward(x[held_rows], average), y[held_rows]).item()) < least:
                best, least, best_step = [weight.clone() for weight in average], error, step
            elif step > 3 * best_step + 100:
                break
    return best


def _smooth(distances: Array, residuals: Array, bandwidth: float, prior: float) -> Array:
    """The kernel average of the neighbours' residuals, with the weight `prior` on 0."""
    kernel = np.exp(-distances / bandwidth)[..., None]
    return (kernel * residuals).sum(1) / (prior + kernel.sum(1))


class Trend(Stateful):
    """An ensemble of networks, plus a kernel average of the residuals that it leaves on nearby rows.

    The networks read each input together with its piecewise linear encoding (Gorishniy et al., 2022).
    """

    state_keys = ("x_units", "y_units", "bins", "weights", "points", "residuals", "kernel")

    def __init__(self) -> None:
        self.x_units = self.y_units = self.bins = self.points = self.residuals = self.kernel = np.zeros(0)
        self.weights = [torch.zeros(0)] * (2 * len(HIDDEN) + 2)

    @property
    def fitted(self) -> bool:
        return len(self.points) > 0

    def fit(self, x: Array, y: Array, folds: Array, steps: int, rng: np.random.Generator) -> Array:
        """Returns each row's residual under a model that has not seen its fold."""
        span, bulk = np.ptp(x, axis=0), np.ptp(np.quantile(x, [0.025, 0.975], axis=0), axis=0)
        scale = np.where(
            bulk > 0, np.clip(bulk / 2, x.std(0) / 4, x.std(0)), span / 8
        )  # a few rows do not set it
        self.x_units = np.array([x.mean(0), 1 / np.where(span > 0, scale, np.inf)])
        self.y_units = np.array([y.mean(0), y.std(0)])
        x, y = self._points(x), (y - y.mean(0)) / np.where(y.std(0) > 0, y.std(0), 1)
        self.bins = _quantile_bins(x)
        features = self._features(x).float()
        self.weights = _train(features, torch.from_numpy(y).float(), folds, steps, rng)
        residuals = y - torch.cat([_forward(part, self.weights) for part in features.split(1024)], 1).numpy()
        once = np.unique(row_labels(np.c_[x, y, folds]), return_index=True)[
            1
        ]  # copies would crowd out others
        return self._fit_kernel(x, residuals, folds, rng.permutation(once)[:MAX_ROWS]) * self.y_units[1]

    def _fit_kernel(self, x: Array, residuals: Array, folds: Array, kept: Array) -> Array:
        """Chooses the kernel that best predicts each row's residual from the rows of other folds."""
        self.points, self.residuals = x[kept], residuals.mean(0)[kept]
        distances, found = nearest(self.points, x, NEIGHBOURS + NEIGHBOURS // FOLDS + 1)
        spacing = float(np.median(distances[:, distances.shape[1] // 3])) or 1.0
        distances[folds[kept[found]] == folds[:, None]] = np.inf
        own, others = residuals[folds, np.arange(len(x))], residuals[folds[:, None], kept[found]]
        kernels = product(spacing * np.array([0.1, 0.2, 0.4, 0.8]), [np.inf, 3, 1, 0.3, 0.1, 0.03, 0.01])
        self.kernel = np.array(
            min(kernels, key=lambda k: np.square(own - _smooth(distances, others, *k)).sum())
        )
        return own - _smooth(distances, others, *self.kernel)

    def _points(self, x: Array) -> Array:
        return ((x - self.x_units[0]) * self.x_units[1]).clip(-20, 20)

    def _features(self, points: Array) -> Tensor:
        column, start, width = self.bins
        ramps = ((points[:, column.astype(int)] - start) / width).clip(0, 1) - 0.5
        return torch.from_numpy(np.hstack([points, ramps]))

    def __call__(self, x: Array) -> Array:
        """The mean output of each row, `(n, k)`."""
        points = self._points(x)
        distances, found = nearest(self.points, points, NEIGHBOURS)
        mean = _forward(self._features(points), self.weights).mean(0).numpy()
        return self.y_units[0] + self.y_units[1] * (
            mean + _smooth(distances, self.residuals[found], *self.kernel)
        )
