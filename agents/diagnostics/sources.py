"""Says where and under which actions features are noisy, and groups those that are noisy together."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ...curiosity.common.arrays import Array
from ..monitoring.maps import image_parts
from .recordings import Recording
from .settings import Thresholds

QUANTILES = 64


class Bound(NamedTuple):
    """`low <= name < high`, with None for an open end; or one value, if the two are equal."""

    name: str
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.name} is {self.low:.15g}"
        low = "" if self.low is None else f"{self.low:.15g} <= "
        return low + self.name + ("" if self.high is None else f" < {self.high:.15g}")


@dataclass(frozen=True)
class NoiseSource:
    """Features that are noise under the same conditions.

    Attributes:
        features: Their names.
        where: Bounds on the state that hold most of the noise; empty for everywhere.
        actions: The discrete actions that cause it, or bounds on other actions; empty for any action.
        noise: Their mean squared prediction error in each row.
    """

    features: list[str]
    where: list[Bound]
    actions: list[int] | list[Bound]
    noise: Array = field(repr=False)


def coordinates(recording: Recording, noisy: Array) -> dict[str, Array]:
    """The values that can say where a row ended: its position, or else the features that are signal."""
    if recording.positions is not None:
        return dict(zip("xy", recording.positions.T, strict=True))
    reached, features = recording.transitions.next_obs, recording.observations
    usable = np.append(~noisy & (np.ptp(reached, axis=0) > 0), False)
    for columns in image_parts(features).values():
        usable[columns] = False
    return {features.names[i]: reached[:, i] + features.origin[i] for i in np.flatnonzero(usable)}


def noise_by_action(
    recording: Recording, noise: Array, rows: Array | slice = slice(None)
) -> dict[int, float]:
    """The mean of `noise` under each action taken in `rows`; empty unless the actions are `Discrete`."""
    if not isinstance(space := recording.actions.space, spaces.Discrete):
        return {}
    actions = recording.transitions.action[rows].argmax(1) + space.start
    return {int(action): float(noise[rows][actions == action].mean()) for action in np.unique(actions)}


class _Axis:
    """One coordinate, cut at its quantiles."""

    def __init__(self, name: str, values: Array) -> None:
        self.name = name
        edges = np.unique(np.quantile(values, np.linspace(0, 1, QUANTILES + 1), method="lower"))
        self.bins = edges.searchsorted(values, "right") - 1
        decimals = 3 - int(np.ceil(np.log10(np.ptp(edges) or 1)))
        self.edges = [round(edge, decimals) for edge in edges.tolist()]

    def narrow(self, noise: Array, inside: Array, share_kept: float) -> tuple[Array, Bound | None]:
        """The rows left after cutting off the quiet ends of this axis, and that bound."""
        rows, totals = (
            np.bincount(self.bins, weights, len(self.edges)) for weights in (inside, noise * inside)
        )
        # The stretch whose noise stands out most, in the least-squares sense.
        counts, sums = (np.append(0, values.cumsum()) for values in (rows, totals))
        count, total = counts - counts[:, None], sums - sums[:, None]
        share = count / counts[-1]
        gain = (total - share * sums[-1]) / np.sqrt((share * (1 - share)).clip(1e-9))
        start, stop = np.unravel_index(np.where(total > share_kept * sums[-1], gain, 0).argmax(), gain.shape)
        # What is cut off must be at most half as noisy as the whole, and at least a fifth of the rows.
        cut = 1 - share[start, stop]
        if start >= stop or cut < 0.2 or sums[-1] - total[start, stop] > 0.5 * cut * sums[-1]:
            return inside, None
        within = inside & (self.bins >= start) & (self.bins < stop)
        if len(self.edges) == 2:
            return within, Bound(self.name, self.edges[start], self.edges[start])
        low = self.edges[start] if rows[:start].sum() > 0.05 * rows.sum() else None
        high = self.edges[stop] if rows[stop:].sum() > 0.05 * rows.sum() else None
        return within, Bound(self.name, low, high)


def _locate(noise: Array, axes: Sequence[_Axis], thresholds: Thresholds) -> tuple[list[Bound], Array]:
    """Bounds on a few axes, the most telling first, and the rows within them."""
    inside, bounds, left = np.ones(len(noise), bool), list[Bound](), list(axes)
    while left and len(bounds) < thresholds.max_bounds:
        options = [axis.narrow(noise, inside, thresholds.region_share) for axis in left]
        best = int(np.argmin([rows.sum() for rows, _ in options]))
        inside, bound = options[best]
        if bound is None:
            break
        bounds.append(bound)
        del left[best]
    return bounds, inside


def _conditions(source: NoiseSource) -> frozenset:
    """What sources must share to be one: their bounds, whatever the numbers, and their actions."""
    return frozenset(
        (each.name, each.low is None, each.high is None) if isinstance(each, Bound) else each
        for each in (*source.where, *source.actions)
    )


def noise_sources(
    recording: Recording, noisy: Array, squared_errors: Array, thresholds: Thresholds
) -> list[NoiseSource]:
    """The `noisy` features in groups. The patches of one image are always one group."""

    def axes(columns: Iterable[tuple[str, Array]]) -> list[_Axis]:
        return [_Axis(*column) for column in itertools.islice(columns, thresholds.max_coordinates)]

    places = axes(coordinates(recording, noisy).items())
    controls = axes(zip(recording.actions.names, recording.transitions.action.T, strict=True))

    def source(features: list[int]) -> NoiseSource:
        names, noise = (
            [recording.observations.names[i] for i in features],
            squared_errors[:, features].mean(1),
        )
        where, inside = _locate(noise, places, thresholds)
        if not (means := noise_by_action(recording, noise, inside)):
            return NoiseSource(names, where, _locate(noise, controls, thresholds)[0], noise)
        least = thresholds.action_share * max(means.values())
        actions = [action for action, mean in means.items() if mean >= least]
        return NoiseSource(names, where, actions if len(actions) < len(means) else [], noise)

    groups: dict[object, list[int]] = defaultdict(list)
    images = {i: part for part, columns in image_parts(recording.observations).items() for i in columns.flat}
    for i in np.flatnonzero(noisy).tolist():
        groups[images[i] if i in images else _conditions(source([i]))].append(i)
    return [source(features) for features in groups.values()]
