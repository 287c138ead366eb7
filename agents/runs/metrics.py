"""Measures a run: a curve over its steps, and final values."""

import time
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ...curiosity import Curiosity
from ..monitoring.maps import floor_plan, world_model
from .settings import RunSettings
from .tasks import succeeded

WINDOW = 50
SOLVED_SHARE = 0.8
CURVE_EVERY = 2048

Metrics = dict[str, float | None]


@dataclass
class RunStats:
    """What has been counted so far, as plain values. The fields are the keys of a checkpoint's tally.json."""

    curve: list[Metrics] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    successes: list[bool] = field(default_factory=list)
    judged: bool = False  # whether any episode has reported success or failure
    episodes: int = 0
    solved_at: int | None = None
    visited_cells: list[int] = field(default_factory=list)


class MetricsCallback(BaseCallback):
    """Adds a row to `stats.curve` every 2,048 steps and at the end, and stops a solved run if asked to."""

    def __init__(self, settings: RunSettings, curiosity: Curiosity | None, stats: RunStats) -> None:
        super().__init__()
        self.settings, self.curiosity, self.stats = settings, curiosity, stats
        self._at_tv: int | None = None

    def _on_training_start(self) -> None:
        self._plan = floor_plan(self.training_env)
        self._measured_at = self.num_timesteps
        earlier = self.stats.curve[-1]["process_seconds"] if self.stats.curve else 0
        self._started = time.process_time() - (earlier or 0)

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if "at_tv" in infos[0]:
            self._at_tv = (self._at_tv or 0) + sum([info.get("at_tv", False) for info in infos])
        for env in self.locals["dones"].nonzero()[0]:
            self._end_episode(infos[env])
        if self.num_timesteps // CURVE_EVERY > self._measured_at // CURVE_EVERY:
            self.measure()
        return not (self.settings.stop_when_solved and self.stats.solved_at)

    def _on_training_end(self) -> None:
        self.measure()

    def _end_episode(self, info: dict[str, Any]) -> None:
        stats, task_return = self.stats, float(info["episode"]["r"])
        stats.episodes += 1
        stats.returns = [*stats.returns, task_return][-WINDOW:]
        success = succeeded(self.settings, task_return, info)
        stats.judged |= success is not None  # some envs say nothing when time runs out
        stats.successes = [*stats.successes, bool(success)][-WINDOW:]
        if len(stats.successes) == WINDOW and fmean(stats.successes) >= SOLVED_SHARE:
            stats.solved_at = stats.solved_at or self.num_timesteps

    def measure(self) -> None:
        """Adds a row for the steps since the last one, if there are any."""
        if not (steps := self.num_timesteps - self._measured_at):
            return
        stats, world = self.stats, world_model(self.curiosity)
        row = {
            "steps": self.num_timesteps,
            "episodes": stats.episodes,
            "task_return": fmean(stats.returns) if stats.returns else None,
            "success_rate": fmean(stats.successes) if stats.judged else None,
            "coverage": self._coverage(),
            "at_tv": None if self._at_tv is None else float(self._at_tv / steps),
            "masked": None if world is None else int(world.masked.sum()),
            "process_seconds": time.process_time() - self._started,
        }
        stats.curve.append(row)
        self._measured_at, self._at_tv = self.num_timesteps, None
        for name in "coverage", "at_tv":
            if row[name] is not None:
                self.logger.record(f"rollout/{name}", row[name])

    def _coverage(self) -> float | None:
        if self._plan is None:
            return None
        visited = np.sum(self.training_env.get_attr("visits"), axis=0) > 0
        visited.flat[self.stats.visited_cells] = True  # the envs of a resumed run are new
        self.stats.visited_cells = np.flatnonzero(visited).tolist()
        return float(visited[self._plan.explorable].mean())

    def final(self) -> Metrics:
        """The last row, with `solved_at`, and `at_tv` over the whole run and over its last fifth."""
        curve = self.stats.curve
        final = {**curve[-1], "solved_at": self.stats.solved_at, "at_tv_late": None}
        if final["at_tv"] is not None:
            steps, shares = np.array([(row["steps"], row["at_tv"] or 0) for row in curve]).T
            lengths, late = np.diff(steps, prepend=0), steps > 0.8 * steps[-1]
            final["at_tv"] = float(np.average(shares, weights=lengths))
            final["at_tv_late"] = float(np.average(shares[late], weights=lengths[late]))
        return final
