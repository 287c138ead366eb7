"""`curiogym benchmark throughput`: PPO's speed with the default bonus, as a share of plain PPO's."""

from dataclasses import replace
from statistics import median
from time import perf_counter

import numpy as np
import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from ...agents import RunSettings, train
from ...curiosity.common.names import look_up
from .common import Row, report

_ACROBOT = RunSettings("Acrobot-v1", policy="stock", pictures=False)
TASKS = {
    "acrobot": _ACROBOT,
    "acrobot-one-env": replace(_ACROBOT, n_envs=1, steps=40_000),
    "minigrid": replace(_ACROBOT, env="MiniGrid-DoorKey-8x8-v0", steps=50_000),
    "pixels": replace(_ACROBOT, env="curiogym/Maze-v0", env_kwargs={"observation": "pixels"}, steps=16_000),
}


@dataclass(frozen=True)
class Throughput:
    """Time whole PPO runs with SB3's own policy, with the default bonus and without one.

    Attributes:
        tasks: Any of acrobot, acrobot-one-env, minigrid, pixels.
        repeats: Pairs of runs for each task.
        threads: Of torch. With more than one, runs are timed by the clock and not by their CPU time.
    """

    tasks: tuple[str, ...] = tuple(TASKS)
    repeats: PositiveInt = 3
    threads: PositiveInt = 1


def _rate(run: RunSettings) -> float:
    started, final = perf_counter(), train(run).final
    seconds = final["process_seconds"] if torch.get_num_threads() == 1 else perf_counter() - started
    return (final["steps"] or 0) / (seconds or 1)


def _compare(task: RunSettings, repeats: int) -> Row:
    train(replace(task, steps=2048))  # loads the compiled kernels
    runs = [replace(task, seed=seed) for seed in range(repeats)]
    plain, curious = np.transpose([(_rate(replace(run, bonus="none")), _rate(run)) for run in runs])
    ratios = curious / plain
    rates = {"plain steps/s": round(median(plain)), "with CDRM": round(median(curious))}
    return rates | {"ratio": median(ratios), "range": f"{min(ratios):.2f} to {max(ratios):.2f}"}


def main(settings: Throughput) -> None:
    """Prints the median ratio and its range."""
    torch.set_num_threads(settings.threads)
    tasks = {name: look_up("task", name, TASKS) for name in settings.tasks}
    report("throughput", ({"task": name} | _compare(task, settings.repeats) for name, task in tasks.items()))
