"""Finds the metric in which a stream's states are counted: its units, its bandwidth, and what it ignores."""

import numpy as np
from scipy.linalg import eigh

from ..cdrm.density import Metric
from ..common.arrays import Array
from ..common.reservoir import describe
from .mask import NoiseMask
from .settings import WorldModelSettings

MAX_MIXED = 256


def choose_metric(
    obs: Array, action: Array, change: Array, mask: NoiseMask, settings: WorldModelSettings
) -> Metric:
    """A metric over `[obs, action]` rows that leaves out the action and the noise."""
    directions = steered_directions(obs, action, change, mask.noisy)
    unmixed = directions.shape[1] > 0
    clean = ~(mask.noisy if unmixed else mask.hidden)
    both = [np.hstack([part, part @ directions]) if unmixed else part for part in (obs, change)]
    weights, direction_weights = np.split(
        _weights(both[0], both[1], np.pad(clean, (0, directions.shape[1]), constant_values=True), settings),
        [len(clean)],
    )
    centre = obs.mean(0)
    low, high = (centre, centre) if unmixed else mask.bands(centre)
    metric = Metric.weighted(low, high, weights * clean if unmixed else weights, settings.projected)
    matrix = np.hstack([metric.matrix, directions * direction_weights])
    actions = (0, action.shape[1])
    return Metric(np.pad(low, actions), np.pad(high, actions), np.pad(matrix, (actions, (0, 0))))


def _weights(obs: Array, change: Array, clean: Array, settings: WorldModelSettings) -> Array:
    """One over each feature's bandwidth. A feature is measured in its typical change."""
    spread, (drift, jitter, low, high) = describe(obs)[1], describe(change)
    unit = np.maximum(np.hypot(drift, jitter), np.maximum(-low, high) / 8)
    unit = np.where(unit > 0, unit, spread)
    # A feature that has never moved must still count when it does.
    unit[unit == 0] = np.median(unit[unit > 0]) if unit.any() else 1
    lengths = np.sqrt(np.einsum("ij,ij,j->i", change, change, clean / unit**2))
    lengths = lengths[lengths > 0.2 * lengths.mean()]  # jitter against a wall is no step
    short_step = np.quantile(lengths, 0.25) if len(lengths) else 1
    extent = np.linalg.norm(spread[clean] / unit[clean]) or np.inf
    bandwidth = min(settings.step_bandwidth * short_step, settings.extent_bandwidth * extent)
    return 1 / np.maximum(bandwidth * unit, settings.spread_bandwidth * spread)


def steered_directions(obs: Array, action: Array, change: Array, among: Array) -> Array:
    """`(features, k)` sums of the features flagged in `among` that move slowly, and as the action says.

    They find a position that noise is mixed into, or that lies among features which drift on their own.
    """
    if not 2 <= among.sum() <= min(MAX_MIXED, len(obs) / 16):
        return np.zeros((len(among), 0))
    spread = obs[:, among].std(0) + 1e-30
    values, steps = obs[:, among] / spread, change[:, among] / spread
    causes = np.column_stack([action, np.ones(len(obs))])
    caused = causes @ np.linalg.lstsq(causes, steps)[0]
    share, sums = eigh(np.cov(caused.T), np.cov(steps.T) + 1e-9 * np.eye(len(spread)))
    kept = (share > 0.25) & ((steps @ sums).var(0) < 0.5 * (values @ sums).var(0))
    directions = np.zeros((len(among), kept.sum()))
    directions[among] = sums[:, kept] / spread[:, None]
    return directions
