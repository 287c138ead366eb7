"""`curiogym sweep`: trains envs x bonuses x a grid of settings x seeds, and reports on them."""

import dataclasses
import itertools
import math
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro

from ...agents import Outcome, RunSettings, sweep
from ...curiosity.common.names import look_up
from ..flags import parse_value, print_table, progress_bar, read_toml
from ..report import label_by_differences, table_cells, write_report

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Sweep:
    """Train envs x bonuses x a grid of settings x seeds, skip the runs that are done, and report.

    Attributes:
        envs: Gymnasium ids; by default the one of --env.
        bonuses: Bonuses, `none` among them if you like; by default the one of --bonus.
        grid: Values to try of any run settings, as in `policy=tuned,stock curiosity.weight=0.1,1`.
        seeds: The number of seeds, counted from --seed.
        workers: The number of local processes; 0 trains in this one.
        ray: The address of a running Ray cluster to use instead, such as `auto`.
        ignore_code_changes: Keep finished runs even if the code has changed since.
        out: The folder for the runs and the report.
        config: A TOML file of these settings and the run's. Flags win over it.
    """

    envs: tuple[str, ...] = ()
    bonuses: tuple[str, ...] = ()
    grid: dict[str, Any] = field(default_factory=dict)
    seeds: int = 5
    workers: int = min(os.cpu_count() or 1, 8)
    ray: str | None = None
    ignore_code_changes: bool = False
    out: Path = Path("runs/sweep")
    config: Path | None = None
    run: tyro.conf.OmitArgPrefixes[RunSettings] = field(default_factory=RunSettings)

    def defaults(self) -> "Sweep":
        """What the flags are laid over."""
        values = read_toml(self.config)
        names = {
            name: cls for cls in (Sweep, RunSettings) for name in cls.__dataclass_fields__ if name != "run"
        }
        own = {name: value for name, value in values.items() if look_up("setting", name, names) is Sweep}
        run = RunSettings.from_dict({name: value for name, value in values.items() if name not in own})
        own |= {name: tuple(_choices(own[name])) for name in ("envs", "bonuses") if name in own}
        own["out"] = Path(own.get("out", Sweep.out))
        return Sweep(**own, run=run)

    def runs(self) -> list[RunSettings]:
        """Every combination. A run without a bonus ignores the bonus's settings, and so occurs once."""
        if not (isinstance(self.seeds, int) and self.seeds >= 1):
            raise ValueError(f"seeds must be a count from 1, got {self.seeds!r}")
        file = self.defaults()
        base = file.run.changed(dataclasses.asdict(self.run))
        axes = {"env": self.envs or [base.env], "bonus": self.bonuses or [base.bonus]}
        axes |= dict(_flatten(file.grid)) | dict(_flatten(self.grid))
        axes.setdefault("seed", range(base.seed, base.seed + self.seeds))  # type: ignore[arg-type]
        if not 0 < (size := math.prod(map(len, axes.values()))) <= MAX_RUNS:
            raise ValueError(f"a sweep has from 1 to {MAX_RUNS:,} runs, but this grid gives {size:,}")
        runs = (
            base.changed(dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())
        )
        plain = (dataclasses.replace(run, curiosity={}) if run.bonus == "none" else run for run in runs)
        return list({run.to_json(): run for run in plain}.values())


def _choices(values: Any) -> list[Any]:
    if isinstance(values, str):
        return [parse_value(value.strip()) for value in values.split(",")]
    return list(values) if isinstance(values, list | tuple) else [values]


def _flatten(grid: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, values in grid.items():
        if isinstance(values, dict):
            yield from _flatten(values, f"{prefix}{key}.")
        else:
            yield prefix + key, _choices(values)


def main(settings: Sweep) -> None:
    """Runs the sweep, reports on the runs that finished, and fails if any did not."""
    runs, out = settings.runs(), settings.out
    label = label_by_differences(runs)
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are stopped
    try:
        with progress_bar() as bar:
            task = bar.add_task("runs", total=len(runs))

            def announce(outcome: Outcome) -> None:
                bar.advance(task)
                if not outcome.cached:
                    ending = f"FAILED: {outcome.failure.reason}" if outcome.failure else "done"
                    print(
                        f"{', '.join(label(outcome.settings))}, seed {outcome.settings.seed}: {ending}",
                        flush=True,
                    )

            outcomes = sweep(
                runs, out, settings.workers, settings.ray, settings.ignore_code_changes, announce
            )
    finally:
        signal.signal(signal.SIGTERM, earlier)
    if results := [outcome.result for outcome in outcomes if outcome.result]:
        print()
        print_table(table_cells(write_report(results, out, label)))
        found = sum(outcome.cached for outcome in outcomes)
        print(f"\n{len(results) - found} runs trained, {found} already done. Report: {out / 'report.md'}")
    log = out / "failures.txt"
    log.unlink(missing_ok=True)
    if failed := [(outcome.settings, outcome.failure) for outcome in outcomes if outcome.failure]:
        entries = (f"{run.to_json()}\n{failure.details or failure.reason}\n" for run, failure in failed)
        log.write_text("\n".join(entries), encoding="utf-8")
        raise ValueError(f"{len(failed)} of {len(runs)} runs failed; see {log}")
