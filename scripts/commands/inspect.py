"""`curiogym inspect`: answers "does my env have a noisy TV?"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...agents import Maps, RunSettings
from ...agents.diagnostics import recordings
from ...agents.diagnostics.findings import (
    Findings,
    coordinates,
    discrete_actions,
    examine,
    name_ranges,
    noise_by_action,
)
from ...agents.diagnostics.recordings import Recording
from ...agents.monitoring.maps import BINS
from ...agents.monitoring.snapshots import INK, KEPT, MASKED, MAX_BARS, image_of, image_parts, overlay
from ...agents.pictures import draw_layer
from ...curiosity.common.arrays import Array
from ..flags import print_table


@dataclass(frozen=True)
class Inspect:
    """Find the features that are noise, where and under which actions, and flag clocks and constants.

    Attributes:
        target: A Gymnasium id, a run's folder, or an .npz file of transitions.
        minari: Take the target for the id of a local Minari data set.
        steps: The number of transitions to look at.
        env_kwargs: Arguments of `gymnasium.make`.
        wrappers: Env wrappers, as `module:Class` or `module:Class(key=value)`.
        tv: A kind of TV to add, to see what a finding looks like.
        picture: Where to save the picture; by default in the run's folder, or under runs/.
        seed: Of the rollout and the model.
    """

    target: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="ENV|RUN|FILE")]
    minari: tyro.conf.FlagCreatePairsOff[bool] = False
    steps: int = 32_768
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    tv: str | None = None
    picture: Path | None = None
    seed: int = 0


def record(settings: Inspect) -> Recording:
    """The transitions that the target stands for."""
    path, steps, seed = Path(settings.target), settings.steps, settings.seed
    recordings.check_enough(steps)
    is_file = path.suffix.lower() == ".npz" or path.is_file()
    if not (settings.minari or is_file or path.is_dir()):
        env = RunSettings(settings.target, settings.env_kwargs, settings.wrappers, settings.tv, seed=seed)
        return recordings.from_env(env, steps)
    if settings.env_kwargs or settings.wrappers or settings.tv:
        raise ValueError("--env-kwargs, --wrappers and --tv apply only to a Gymnasium id")
    if settings.minari:
        return recordings.from_minari(settings.target, steps, seed)
    return recordings.from_npz(path, steps) if is_file else recordings.from_run(path, steps, seed)


def _lines(recording: Recording, findings: Findings) -> Iterator[tuple[str, str, str]]:
    def named(features: list[int]) -> str:
        return name_ranges([recording.observations.names[feature] for feature in features])

    for source in findings.sources:
        where = f"where {' and '.join(source.where)}" if source.where else "everywhere"
        yield (
            "Noise",
            named(source.features),
            f"{where}, under {' and '.join(source.actions) or 'any action'}",
        )
    others = (
        ("Clock", findings.clocks, "makes every step look new; consider ignore="),
        ("Per episode", findings.episode_constants, "makes every episode look new; consider ignore="),
        ("Undecided", findings.undecided, "changed too seldom to judge; try more --steps"),
    )
    yield from ((title, named(features), advice) for title, features, advice in others if features)


def draw(recording: Recording, findings: Findings, title: str) -> Figure:
    """Which features are noise and, if any are, where and under which actions."""
    masked = np.zeros(len(findings.noise), bool)
    masked[[feature for source in findings.sources for feature in source.features]] = True
    places, actions = coordinates(recording, masked), discrete_actions(recording)
    panels = 1 + bool(masked.any()) * (bool(places) + (actions is not None))
    figure = Figure((4.1 * panels + 0.4, 4), layout="constrained")
    figure.suptitle(title, color=INK, weight="bold", parse_math=False, wrap=True)
    axes = iter(figure.subplots(1, panels, squeeze=False)[0])
    _draw_features(next(axes), recording, findings.noise, masked)
    if not masked.any():
        return figure
    noise = np.sum([source.noise / (source.noise.mean() or 1) for source in findings.sources], axis=0)
    noise *= np.mean([source.noise.mean() for source in findings.sources]) / len(findings.sources)
    if places:
        first = " ".join(bound for source in findings.sources for bound in source.where).split()
        names = list(places) if recording.plan else sorted(places, key=lambda name: name not in first)
        draw_layer(_noise_map(recording, places, (names * 2)[:2], noise), "aleatoric", ax := next(axes))
        ax.set_title("Where: the noise's size", color=INK, fontsize=11)
    if actions is not None:
        means = noise_by_action(noise, actions)
        (ax := next(axes)).bar(list(means), np.sqrt(list(means.values())), color=MASKED)
        ax.set_title("Under which action", color=INK, fontsize=11)
        ax.locator_params("x", integer=True)
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_features(ax: Axes, recording: Recording, noise: Array, masked: Array) -> None:
    features, hidden = recording.observations, np.append(masked, False)
    ax.set_title("Which features: red is noise", color=INK, fontsize=11)
    for index, columns in image_parts(features).items():
        if hidden[columns].sum() >= masked.sum() / 2:
            ax.imshow(overlay(image_of(recording.frame, features.parts[index]), hidden[columns]))
            ax.set_axis_off()
            return
    shown = np.sort(np.lexsort((-noise, ~masked))[:MAX_BARS])
    ax.barh(range(len(shown)), noise[shown], color=np.where(masked[shown], MASKED, KEPT))
    ax.set_yticks(range(len(shown)), [features.names[i] for i in shown], size=8, parse_math=False)
    ax.set(xlabel="share of its change not foreseen", xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)


def _noise_map(recording: Recording, places: dict[str, Array], names: list[str], noise: Array) -> Maps:
    plan, (x, y) = recording.plan, (places[name] for name in names)
    bins: Any = [np.arange(plan.height + 1), np.arange(plan.width + 1)] if plan else BINS
    visits, y_edges, x_edges = np.histogram2d(y, x, bins)
    size = np.sqrt(np.histogram2d(y, x, bins, weights=noise)[0] / visits.clip(1))
    limits = np.array([x_edges[[0, -1]], y_edges[[0, -1]]])
    cells = plan.cells if plan else np.empty((0, 0), str)
    return Maps(visits, np.full_like(size, np.nan), size, cells, limits, np.array(names))


def main(settings: Inspect) -> None:
    """Prints the findings, and saves their picture."""
    recording = record(settings)
    findings = examine(recording, settings.seed)
    noisy, size = sum(len(source.features) for source in findings.sources), len(findings.noise)
    verdict = (
        f"Noisy TV found: {noisy} of {size} features" if noisy else f"No noisy TV found in {size} features"
    )
    judge = "the run's own mask" if recording.world else f"{len(recording.transitions):,} transitions"
    print(f"{verdict}, going by {judge}.")
    if lines := list(_lines(recording, findings)):
        print_table(lines)
    name = re.sub(r"[^\w.-]+", "_", settings.target)[-80:]
    in_run = not settings.minari and Path(settings.target).is_dir()
    path = settings.picture or (
        Path(settings.target, "inspect.png") if in_run else Path(f"runs/inspect-{name}.png")
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    draw(recording, findings, settings.target).savefig(path, dpi=110)
    print(f"Picture: {path}")
