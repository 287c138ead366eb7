"""Says which features of a recording are noise, where and under which actions, and which are clocks."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces

from ...curiosity import Problem
from ...curiosity.common.arrays import Array
from ...curiosity.world_model import WorldModel
from ..monitoring.snapshots import image_parts
from .recordings import Recording

BATCH = 256
MAX_COORDINATES = 16
QUANTILES = 64
KEPT_NOISE = 0.7
MAX_NAMES = 6


@dataclass(frozen=True)
class Source:
    """Features that are noise under the same conditions.

    Attributes:
        features: Their indices.
        noise: Their mean squared surprise in each row.
        where: Bounds on the state that hold most of the noise; empty for everywhere.
        actions: The same for the action.
    """

    features: list[int]
    noise: Array
    where: list[str]
    actions: list[str]


@dataclass(frozen=True)
class Findings:
    """What `examine` found. Lists hold the indices of features.

    Attributes:
        sources: The noise, as the world model's mask judges it.
        noise: Each feature's RMS surprise, as a share of its RMS change.
        clocks: Features that only count steps.
        episode_constants: Features that differ between episodes and never change within one.
        undecided: Poorly predicted features that changed too seldom for the mask to judge.
    """

    sources: list[Source]
    noise: Array
    clocks: list[int]
    episode_constants: list[int]
    undecided: list[int]


def name_ranges(names: Sequence[str]) -> str:
    """Names in short: `obs[2..4]` for three in a row, and `30 within obs[0..4,2..9]` for scattered ones."""
    families: dict[tuple[str, str], list[list[int]]] = defaultdict(list)
    for name in names:
        match = re.fullmatch(r"(.*\[)([\d,]+)(])", name) or re.fullmatch(r"(.*=)(-?\d+)()", name)
        stem, index, end = match.groups() if match else (name, "", "")
        families[stem, end].append([int(number) for number in index.split(",") if number])
    texts = []
    for (stem, end), indices in families.items():
        low, high = np.min(indices, axis=0), np.max(indices, axis=0)
        box = stem + ",".join(f"{a}..{b}" if a < b else f"{a}" for a, b in zip(low, high, strict=True)) + end
        if len(indices) == np.prod(high - low + 1):
            texts.append(box)
        elif len(indices) > MAX_NAMES:
            texts.append(f"{len(indices)} within {box}")
        else:
            texts += [stem + ",".join(map(str, index)) + end for index in indices]
    return ", ".join(texts)


def learn(recording: Recording, seed: int) -> WorldModel:
    """A world model that has seen the recording once, as it would in training."""
    unprotected = np.zeros(len(recording.observations.names), bool)
    rng, rows = np.random.default_rng(seed), recording.transitions
    world = WorldModel(
        Problem(recording.observations, recording.actions, unprotected, rng, torch.device("cpu"))
    )
    for first in range(0, len(rows), BATCH):
        world.update(rows[first : first + BATCH])
    return world


def examine(recording: Recording, seed: int = 0) -> Findings:
    """Asks the recording's world model, or else one trained on the recording."""
    rows, names = recording.transitions, recording.observations.names
    if not (finite := np.isfinite(rows.obs).all(0) & np.isfinite(rows.next_obs).all(0)).all():
        raise ValueError(f"{names[finite.argmin()]} holds NaN or infinity")
    world = recording.world or learn(recording, seed)
    change = rows.next_obs - rows.obs
    expected = world.expected_change(rows.obs, rows.action)
    # A step on which a feature stands still shows no noise, whatever the model expected.
    surprise = np.square(np.minimum(np.abs(change - expected), np.abs(change)), dtype=np.float32)
    noise = np.sqrt(surprise.mean(0) / np.square(change).mean(0).clip(1e-30))
    changes, noisy = np.count_nonzero(change, axis=0), world.noisy
    rare = (changes > 0) & (changes < world.mask.EVIDENCE) & (noise > 0.5) & ~noisy
    return Findings(
        _sources(recording, noisy, surprise),
        noise,
        np.flatnonzero(_clocks(change, recording.age)).tolist(),
        np.flatnonzero((changes == 0) & (np.ptp(rows.obs, axis=0) > 0)).tolist(),
        np.flatnonzero(rare).tolist(),
    )


def _clocks(change: Array, age: Array) -> Array:
    """Features that nearly always change, by a fixed amount or by one that the episode's age decides."""
    ticking = np.count_nonzero(change, axis=0) > 0.9 * len(change)
    steps = change[:, ticking]
    _, first, same_age = np.unique(age, return_index=True, return_inverse=True)
    references = [np.median(steps, axis=0)] + [steps[first[same_age]]] * (len(first) < len(age) / 2)
    regular = [(np.abs(steps - step) <= 0.01 * np.abs(step)).mean(0) > 0.95 for step in references]
    ticking[ticking] = np.any(regular, axis=0)
    return ticking


def coordinates(recording: Recording, noisy: Array) -> dict[str, Array]:
    """The values that can say where a row ended: its position, or else the first features that are signal."""
    if recording.positions is not None:
        return dict(zip("xy", recording.positions.T, strict=True))
    reached, features = recording.transitions.next_obs, recording.observations
    usable = np.append(~noisy & (np.ptp(reached, axis=0) > 0), False)
    for columns in image_parts(features).values():
        usable[columns] = False
    return {features.names[i]: reached[:, i] for i in np.flatnonzero(usable)[:MAX_COORDINATES]}


def discrete_actions(recording: Recording) -> Array | None:
    """Each row's action, if that is one choice among several."""
    space = recording.actions.parts[0].space
    single = len(recording.actions.parts) == 1 and isinstance(space, spaces.Discrete)
    return recording.transitions.action.argmax(1) + space.start if single else None


class _Axis:
    """One coordinate, cut at its quantiles."""

    def __init__(self, name: str, values: Array) -> None:
        self.name = name
        self.edges = np.unique(np.quantile(values, np.linspace(0, 1, QUANTILES + 1), method="lower"))
        self.bins = self.edges.searchsorted(values, "right") - 1

    def narrow(self, noise: Array, inside: Array) -> tuple[Array, str]:
        """The rows left after cutting off the quiet ends of this axis, and those bounds in words."""
        rows, totals = (
            np.bincount(self.bins, weights, len(self.edges)) for weights in (inside, noise * inside)
        )
        # The stretch whose noise stands out most, in the least-squares sense.
        counts, sums = (np.append(0, values.cumsum()) for values in (rows, totals))
        count, total = counts - counts[:, None], sums - sums[:, None]
        share = count / counts[-1]
        gain = (total - share * sums[-1]) / np.sqrt((share * (1 - share)).clip(1e-9))
        start, stop = np.unravel_index(np.where(total > KEPT_NOISE * sums[-1], gain, 0).argmax(), gain.shape)
        if start >= stop or totals.sum() - total[start, stop] > 0.5 * (1 - share[start, stop]) * totals.sum():
            return inside, ""
        within = inside & (self.bins >= start) & (self.bins < stop)
        if len(self.edges) == 2:
            return within, f"{self.name} is {self.edges[start]:.3g}"
        low = f"{self.edges[start]:.3g} <= " if rows[:start].sum() > 0.05 * rows.sum() else ""
        high = f" < {self.edges[stop]:.3g}" if rows[stop:].sum() > 0.05 * rows.sum() else ""
        return within, f"{low}{self.name}{high}"


def _locate(noise: Array, axes: Sequence[_Axis]) -> tuple[list[str], Array]:
    """Bounds on up to three axes, the most telling first, and the rows within them."""
    inside, bounds, left = np.ones(len(noise), bool), list[str](), list(axes)
    while left and len(bounds) < 3:
        options = [axis.narrow(noise, inside) for axis in left]
        best = int(np.argmin([rows.sum() for rows, _ in options]))
        if options[best][0].sum() > 0.8 * inside.sum():
            break
        inside = options[best][0]
        bounds.append(options[best][1])
        del left[best]
    return bounds, inside


def noise_by_action(noise: Array, actions: Array) -> dict[int, float]:
    """The mean of `noise` under each action that was taken."""
    taken, index = np.unique(actions, return_inverse=True)
    return dict(zip(taken.tolist(), (np.bincount(index, noise) / np.bincount(index)).tolist(), strict=True))


def _sources(recording: Recording, noisy: Array, surprise: Array) -> list[Source]:
    places = [_Axis(*entry) for entry in coordinates(recording, noisy).items()]
    actions = discrete_actions(recording)
    columns = zip(recording.actions.names, recording.transitions.action.T, strict=True)
    controls = [_Axis(*entry) for entry in itertools.islice(columns, MAX_COORDINATES)]

    def source(features: list[int]) -> Source:
        noise = surprise[:, features].mean(1)
        where, inside = _locate(noise, places)
        if actions is None:
            return Source(features, noise, where, _locate(noise, controls)[0])
        means = noise_by_action(noise[inside], actions[inside])
        loud = [str(action) for action, mean in means.items() if mean >= 0.2 * max(means.values())]
        return Source(features, noise, where, [f"action {', '.join(loud)}"] if len(loud) < len(means) else [])

    groups: dict[object, list[int]] = defaultdict(list)
    images = {
        int(column): part
        for part, columns in image_parts(recording.observations).items()
        for column in columns.flat
    }
    for feature in np.flatnonzero(noisy).tolist():
        if feature in images:
            groups[images[feature]].append(feature)
        else:
            alone = source([feature])
            unnumbered = sorted(
                re.sub(r"\S+ (<=)|(<) \S+", r"\1\2", bound) for bound in alone.where + alone.actions
            )
            groups[tuple(unnumbered)].append(feature)
    return [source(features) for features in groups.values()]
