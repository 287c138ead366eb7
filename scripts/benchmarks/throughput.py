"""`curiogym benchmark throughput`: PPO's speed with the default bonus, as a share of plain PPO's."""

from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter

import torch

from ...agents import RunSettings, train
from ...curiosity.common.estimator import require_counts
from ...curiosity.common.names import look_up
from ..flags import print_table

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
    repeats: int = 3
    threads: int = 1

    def __post_init__(self) -> None:
        require_counts(repeats=self.repeats, threads=self.threads)


def _rate(run: RunSettings) -> float:
    started, final = perf_counter(), train(run).final
    seconds = final["process_seconds"] if torch.get_num_threads() == 1 else perf_counter() - started
    return (final["steps"] or 0) / (seconds or 1)


def main(settings: Throughput) -> None:
    """Prints the median ratio and its range."""
    torch.set_num_threads(settings.threads)
    rows = [["task", "plain steps/s", "with CDRM", "ratio", "range"]]
    for name in settings.tasks:
        task = look_up("task", name, TASKS)
        train(replace(task, steps=2048))  # loads the compiled kernels
        runs = [replace(task, seed=seed) for seed in range(settings.repeats)]
        plain, curious = zip(*((_rate(replace(run, bonus="none")), _rate(run)) for run in runs), strict=True)
        ratios = [ours / theirs for ours, theirs in zip(curious, plain, strict=True)]
        rates = (f"{median(side):,.0f}" for side in (plain, curious))
        rows.append([name, *rates, f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}"])
    print_table(rows)
