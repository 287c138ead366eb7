"""`curiogym benchmark`: compares how bonuses explore, with one policy and one budget."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ..agents import RunSettings, sweep
from ..curiosity.bonuses.names import look_up
from .flags import print_table, progress_bar
from .report import markdown, plot_curves, summarize, table_cells
from .suites import SUITES


@dataclass(frozen=True)
class Benchmark:
    """Compare how bonuses explore, with one policy and one budget. Finished runs are kept.

    Attributes:
        suites: Any of room, example, maze, hard-maze, hard-rooms, pixels, car, door-key, multi-room, dense.
        methods: A bonus; `none`; `unmasked`; `network-free`; `stock`, which is CDRM with SB3's own policy;
            or `peer:NAME:WEIGHT` for one of RLeXplore's.
        seeds: The number of seeds.
        first_seed: Seeds below 200 were used for tuning.
        workers: The number of local processes.
        ignore_code_changes: Keep finished runs even if the code has changed since.
        out: The folder for the runs, and for each suite's table and curves.
    """

    suites: tuple[str, ...] = ("room",)
    methods: tuple[str, ...] = ("cdrm", "unmasked", "none")
    seeds: int = 5
    first_seed: int = 200
    workers: int = min(os.cpu_count() or 1, 8)
    ignore_code_changes: bool = False
    out: Path = Path("runs/benchmark")


def with_method(task: RunSettings, method: str) -> RunSettings:
    """The run of `method` on `task`."""
    match method.split(":"):
        case ["unmasked"]:
            return replace(task, curiosity={"mask": False})
        case ["network-free"]:
            return replace(task, bonus=f"{__package__}.control:NetworkFree")
        case ["stock"]:
            return replace(task, policy="stock")
        case ["peer", name, weight]:
            callback = f"{__package__}.peer:PeerCallback({name!r}, {float(weight)}, standardize=True)"
            return replace(task, bonus="none", callbacks=(callback,))
    return replace(task, bonus=method)


def main(settings: Benchmark) -> None:
    """Runs each suite, and prints and writes its table."""
    for name, suite in [(name, look_up("suite", name, SUITES)) for name in settings.suites]:
        runs, labels = [], {}
        for task_name, task in suite.tasks.items():
            for method in settings.methods:
                for seed in range(settings.first_seed, settings.first_seed + settings.seeds):
                    runs.append(replace(with_method(task, method), seed=seed))
                    labels[runs[-1].to_json()] = task_name, method
        _report(name, runs, labels, settings)


def _report(
    name: str, runs: list[RunSettings], labels: dict[str, tuple[str, str]], settings: Benchmark
) -> None:
    def label(run: RunSettings) -> tuple[str, str]:
        return labels[run.to_json()]

    with progress_bar() as bar:
        task = bar.add_task(name, total=len(runs))
        outcomes = sweep(
            runs,
            settings.out / "runs",
            settings.workers,
            None,
            settings.ignore_code_changes,
            lambda _: bar.advance(task),
        )
    for outcome in outcomes:
        if outcome.failure:
            raise ValueError(f"{', '.join(label(outcome.settings))} failed: {outcome.failure.reason}")
    results = [outcome.result for outcome in outcomes if outcome.result]
    rows = summarize(results, SUITES[name].metrics, label)
    print_table(table_cells(rows))
    (settings.out / f"{name}.md").write_text(markdown(rows), encoding="utf-8")
    plot_curves(results, label=label).savefig(settings.out / f"{name}.png", dpi=110)
