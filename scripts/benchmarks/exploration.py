"""`curiogym benchmark`: compares how bonuses explore, with one policy and one budget."""

import os
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from ...agents import RunResult, RunSettings, sweep
from ...agents.runs.tasks import make_env
from ...curiosity.common.names import look_up
from ..flags import print_table, progress_bar
from ..report import CURVES, Label, markdown, plot_curves, summarize, table_cells
from .suites import SUITES

CONTROLS = {
    "network-free": "NetworkFree",
    "no-confidence": "NoConfidence",
    "no-episodic": "NoEpisodic",
    "no-lifelong": "NoLifelong",
}


@dataclass(frozen=True)
class Benchmark:
    """Compare how bonuses explore, with one policy and one budget. Finished runs are kept.

    Attributes:
        suites: Any of room, example, maze, hard-maze, hard-rooms, pixels, car, sac-car, door-key,
            multi-room, dense, held-out.
        tasks: Only the tasks of these names.
        methods: A bonus; `none`; `random` actions; `peer:NAME:WEIGHT` for one of RLeXplore's; or CDRM
            changed to be `unmasked`, `network-free`, `no-confidence`, `no-episodic`, `no-lifelong`, or
            `stock`, with SB3's own policy.
        seeds: The number of seeds.
        first_seed: Seeds below 300 were used for tuning.
        workers: The number of local processes.
        ignore_code_changes: Keep finished runs even if the code has changed since.
        out: The folder for the runs, and for each suite's table and curves.
    """

    suites: tuple[str, ...] = ("room",)
    tasks: tuple[str, ...] = ()
    methods: tuple[str, ...] = ("cdrm", "unmasked", "none")
    seeds: PositiveInt = 5
    first_seed: int = 300
    workers: int = min(os.cpu_count() or 1, 8)
    ignore_code_changes: bool = False
    out: Path = Path("runs/benchmark")

    def __post_init__(self) -> None:
        known = {task: None for name in self.suites for task in look_up("suite", name, SUITES).tasks}
        for task in self.tasks:
            look_up("task", task, known)


def with_method(task: RunSettings, method: str) -> RunSettings:
    """The run of `method` on `task`."""
    kwargs: dict[str, Any]
    match method.split(":"):
        case ["unmasked"]:
            return replace(task, curiosity={"mask": False})
        case [name] if name in CONTROLS:
            return replace(task, bonus=f"{__package__}.control:{CONTROLS[name]}")
        case ["stock"]:
            return replace(task, policy="stock")
        case ["random"]:  # an off-policy learner acts uniformly at random until it starts to learn
            discrete = isinstance(make_env(task).action_space, Discrete)
            algorithm, kwargs = ("dqn", {}) if discrete else ("td3", {"action_noise": None})
            kwargs |= {"learning_starts": 2 * task.steps, "buffer_size": 1}
            return replace(task, bonus="none", algorithm=algorithm, algorithm_kwargs=kwargs)
        case ["peer", name, weight]:
            callback = f"{__package__}.peer:PeerCallback({name!r}, {float(weight)}, standardize=True)"
            return replace(task, bonus="none", callbacks=(callback,))
        case ["peer", *_]:
            raise ValueError(f"expected peer:NAME:WEIGHT, such as peer:rnd:0.01, got {method!r}")
    return replace(task, bonus=method)


def main(settings: Benchmark) -> None:
    """Runs each suite, and prints and writes its table. Failed runs are raised once all suites have run."""
    seeds = range(settings.first_seed, settings.first_seed + settings.seeds)
    failures: list[str] = []
    for name in settings.suites:
        runs, labels = [], {}
        for (task_name, task), method, seed in product(SUITES[name].tasks.items(), settings.methods, seeds):
            if task_name in settings.tasks or not settings.tasks:
                runs.append(replace(with_method(task, method), seed=seed))
                labels[runs[-1].to_json()] = task_name, method
        if runs:
            failures += _run_suite(name, runs, labels, settings)
    if failures:
        raise ValueError(f"these runs failed, and their rows are left out: {'; '.join(failures)}")


def _run_suite(name: str, runs: list[RunSettings], labels: dict, settings: Benchmark) -> list[str]:
    """Reports on each task and method whose seeds all finished, and describes the runs that failed."""

    def label(run: RunSettings) -> tuple[str, str]:
        return labels[run.to_json()]

    with progress_bar() as bar:
        task, folder = bar.add_task(name, total=len(runs)), settings.out / "runs"
        options = settings.workers, None, settings.ignore_code_changes
        outcomes = sweep(runs, folder, *options, on_outcome=lambda _: bar.advance(task))
    failed = [(outcome.settings, outcome.failure.reason) for outcome in outcomes if outcome.failure]
    incomplete = {label(run) for run, _ in failed}  # the seeds that survive are no fair sample
    results = [each.result for each in outcomes if each.result and label(each.settings) not in incomplete]
    if results:
        _report(name, results, label, settings.out)
    return [f"{name}, {', '.join(label(run))}, seed {run.seed} ({reason})" for run, reason in failed]


def _report(name: str, results: list[RunResult], label: Label, out: Path) -> None:
    rows = summarize(results, SUITES[name].metrics, label)
    print_table(table_cells(rows))
    (out / f"{name}.md").write_text(markdown(rows), encoding="utf-8")
    curves = [metric.replace("steps_to_solve", "success_rate") for metric in SUITES[name].metrics]
    figure = plot_curves(results, [metric for metric in CURVES if metric in curves], label)
    figure.savefig(out / f"{name}.png", dpi=110)
