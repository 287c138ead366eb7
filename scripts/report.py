"""Compares runs over their seeds: interquartile means with bootstrap intervals, curves and CSV."""

import csv
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.stats import bootstrap, trim_mean

from ..agents import RunResult, RunSettings

Label = Callable[[RunSettings], tuple[str, str]]
"""Names a run's task and its method. Runs with the same two names are seeds of one experiment."""

ALL_TASKS = "all tasks"
TASK_SETTINGS = ("env", "env_kwargs", "wrappers", "tv", "tv_kwargs", "success_return")
BOOKKEEPING = ("seed", "tensorboard", "pictures", "checkpoints", "checkpoint_seconds")
METRICS = ("task_return", "success_rate", "steps_to_solve", "coverage", "at_tv_late", "process_seconds")
SHARES = ("success_rate", "coverage", "at_tv", "at_tv_late")
CURVES = ("task_return", "success_rate", "coverage", "at_tv")


class Interval(NamedTuple):
    """An estimate and its 95% interval, which is NaN with a single seed."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = (f"{x:,.0f}" if abs(x) >= 100 else f"{x + 0.0:.3g}" for x in self)
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


def iqm(*tasks: ArrayLike) -> Interval:
    """The interquartile mean of all tasks' scores together. The bootstrap draws seeds within each task."""
    samples = [np.asarray(scores, float) for scores in tasks]

    def statistic(*parts: np.ndarray, axis: int = -1) -> np.ndarray:
        return trim_mean(np.concatenate(parts, axis), 0.25, axis)

    value = float(statistic(*samples))
    if min(map(len, samples)) < 2:
        return Interval(value, math.nan, math.nan)
    result = bootstrap(samples, statistic, method="percentile", rng=np.random.default_rng(0))
    return Interval(value, *map(float, result.confidence_interval))


def _flat(settings: RunSettings) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in json.loads(settings.to_json()).items():
        flat |= (
            {f"{name}.{key}": each for key, each in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat


def label_by_differences(runs: Iterable[RunSettings]) -> Label:
    """Names tasks by their env and methods by their bonus, each with the settings that vary."""
    flats = list(map(_flat, runs))
    varying = {key for key in set().union(*flats) if len({repr(flat.get(key)) for flat in flats}) > 1}
    shown = sorted(varying - {"env", "bonus", *BOOKKEEPING})

    def label(settings: RunSettings) -> tuple[str, str]:
        flat, task, method = _flat(settings), [settings.env], [settings.bonus]
        for key in shown:
            if flat.get(key) not in (None, []):
                table, _, name = key.partition(".")
                (task if table in TASK_SETTINGS else method).append(f"{name or table}={flat[key]}")
        return " ".join(task), " ".join(method)

    return label


def _groups(results: Sequence[RunResult], label: Label | None) -> dict[tuple[str, str], list[RunResult]]:
    label, groups = label or label_by_differences(run.settings for run in results), defaultdict(list)
    for result in results:
        groups[label(result.settings)].append(result)
    return groups


def _judged(runs: Sequence[RunResult]) -> Sequence[RunResult]:
    """The seeds of one experiment, if any says how it fared. An env may keep silent about failure."""
    return runs if any(run.final["success_rate"] is not None for run in runs) else []


def scores(runs: Sequence[RunResult], metric: str) -> list[float]:
    """Each run's final value, where it has one. In `steps_to_solve`, an unsolved run counts as its budget."""
    if metric == "steps_to_solve":
        return [run.final["solved_at"] or run.settings.steps for run in _judged(runs)]
    if metric == "success_rate":
        return [run.final[metric] or 0.0 for run in _judged(runs)]
    return [value for run in runs if (value := run.final[metric]) is not None]


def summarize(
    results: Sequence[RunResult], metrics: Sequence[str] = METRICS, label: Label | None = None
) -> list[dict[str, Any]]:
    """A row for each task and method: `runs`, the share `solved`, and each metric's `iqm` or None.

    With several tasks, each method that ran on all gets a row over all, for the metrics that are shares.
    """
    groups = _groups(results, label)
    tasks, methods = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    rows = [_row(task, method, [runs], metrics) for (task, method), runs in groups.items()]
    for method in methods:
        if len(tasks) > 1 and all((task, method) in groups for task in tasks):
            strata = [groups[task, method] for task in tasks]
            pooled = _row(ALL_TASKS, method, strata, [metric for metric in metrics if metric in SHARES])
            rows.append(dict.fromkeys(rows[0]) | pooled)
    return rows


def _row(task: str, method: str, strata: list[list[RunResult]], metrics: Sequence[str]) -> dict[str, Any]:
    runs = [run for stratum in strata for run in stratum]
    solved = [run.final["solved_at"] is not None for stratum in strata for run in _judged(stratum)]
    row: dict[str, Any] = {"task": task, "method": method, "runs": len(runs)}
    row["solved"] = float(np.mean(solved)) if solved else None
    for metric in metrics:
        samples = [values for stratum in strata if (values := scores(stratum, metric))]
        row[metric] = iqm(*samples) if samples else None
    return row


def curve_band(runs: Sequence[RunResult], metric: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps, and the seeds' lower quartile, IQM and upper quartile. A stopped run holds its last value."""
    curves = [[(row["steps"], row[metric]) for row in run.curve if row[metric] is not None] for run in runs]
    if not (points := [np.array(curve, float).T for curve in curves if curve]):
        return None
    steps = np.linspace(max(x[0] for x, _ in points), max(x[-1] for x, _ in points), 200)
    values = np.array([np.interp(steps, x, y) for x, y in points])
    low, high = np.quantile(values, [0.25, 0.75], axis=0)
    return steps, np.array([low, trim_mean(values, 0.25), high])


def plot_curves(
    results: Sequence[RunResult], metrics: Sequence[str] = CURVES, label: Label | None = None
) -> Figure:
    """Learning curves: a row for each task and a column for each metric that some run has, if several do."""
    groups = _groups(results, label)
    tasks, methods = (list(dict.fromkeys(names)) for names in zip(*groups, strict=True))
    metrics = [metric for metric in metrics if curve_band(results, metric)] or metrics[:1]
    panels = len(tasks) * len(metrics)
    columns = len(metrics) if len(metrics) > 1 else min(panels, 3 if panels % 3 == 0 else 4)
    rows = math.ceil(panels / columns)
    figure = Figure((max(3.3 * columns, 6), 2.6 * rows + 0.3 * (len(methods) // 4 + 1)), layout="constrained")
    axes = np.reshape([figure.add_subplot(rows, columns, 1 + i) for i in range(panels)], (len(tasks), -1))
    lines = {}
    for (task, method), runs in groups.items():
        index = methods.index(method)
        style = {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
        for ax, metric in zip(axes[tasks.index(task)], metrics, strict=True):
            if band := curve_band(runs, metric):
                steps, (low, middle, high) = band
                (lines[method],) = ax.plot(steps / 1000, middle, marker="" if np.ptp(steps) else "o", **style)
                ax.fill_between(steps / 1000, low, high, color=style["color"], alpha=0.15, linewidth=0)
            ax.set(xlabel="thousand steps", ylabel=metric.replace("_", " "))
            ax.spines[["top", "right"]].set_visible(False)
        axes[tasks.index(task), 0].set_title(task, loc="left", size=10, parse_math=False)
    names = [name.replace("$", r"\$") for name in lines]
    figure.legend(lines.values(), names, loc="outside lower center", ncols=min(5, columns + 1), frameon=False)
    return figure


def write_csv(path: str | os.PathLike, rows: Sequence[Mapping[str, Any]]) -> None:
    """Writes rows, with three columns for an `Interval`. Text that a spreadsheet would run stays text."""
    cells: list[dict[str, Any]] = [{} for _ in rows]
    for row, flat in zip(rows, cells, strict=True):
        for key, value in row.items():
            if isinstance(value, Interval):
                numbers = (None if math.isnan(number) else number for number in value)
                flat |= zip((key, f"{key}_low", f"{key}_high"), numbers, strict=True)
            else:
                flat[key] = (
                    f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
                )
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for flat in cells for key in flat}))
        writer.writeheader()
        writer.writerows(cells)


def table_cells(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A header and the rows of `summarize` as text, without empty columns."""
    keys = [key for key in rows[0] if any(row[key] is not None for row in rows)]

    def text(key: str, value: Any) -> str:
        return "" if value is None else f"{value:.0%}" if key == "solved" else str(value)

    return [[key.replace("_", " ") for key in keys], *([text(key, row[key]) for key in keys] for row in rows)]


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows of `summarize` as a Markdown table."""
    escapes = str.maketrans({"<": "&lt;", "\n": " ", "|": r"\|", "*": r"\*", "`": r"\`"})
    header, *body = table_cells(rows)
    lines = [header, ["---"] * len(header), *body]
    return "".join(
        f"| {' | '.join(cell.translate(escapes).replace('](', '] (') for cell in line)} |\n" for line in lines
    )


def write_report(
    results: Sequence[RunResult], folder: str | os.PathLike, label: Label | None = None
) -> list[dict[str, Any]]:
    """Writes report.md, curves.png, summary.csv, runs.csv and curves.csv, and returns the summary's rows."""
    folder, label = Path(folder), label or label_by_differences(run.settings for run in results)
    folder.mkdir(parents=True, exist_ok=True)
    rows = summarize(results, label=label)
    names = [
        dict(zip(("task", "method"), label(run.settings), strict=True), seed=run.settings.seed)
        for run in results
    ]
    named = list(zip(names, results, strict=True))
    write_csv(folder / "summary.csv", rows)
    write_csv(folder / "runs.csv", [name | run.final for name, run in named])
    write_csv(folder / "curves.csv", [name | row for name, run in named for row in run.curve])
    plot_curves(results, label=label).savefig(folder / "curves.png", dpi=110)
    text = (
        "# Sweep report\n\nInterquartile means over seeds, with 95% bootstrap intervals. "
        "A run is solved once 80% of its last 50 episodes succeeded; "
        "one that never is counts as its whole budget in steps to solve.\n\n"
        f"{markdown(rows)}\n![Learning curves](curves.png)\n\nBands hold the middle half of the seeds.\n"
    )
    (folder / "report.md").write_text(text, encoding="utf-8")
    return rows
