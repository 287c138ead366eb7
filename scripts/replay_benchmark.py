"""Measures the figures of docs/wrappers.md: rescored against stored bonuses, and cost over a long run."""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from ..agents import make_agent
from ..curiosity import VecCuriosity, VectorCuriosity

Part = Literal["dqn", "sac", "long_run"]
Rows = Iterator[dict[str, Any]]

TASKS = {"dqn": "MountainCar-v0", "sac": "MountainCarContinuous-v0"}
MODES = ("rescored", "stored", "no bonus")
N_ENVS = 4


@dataclass(frozen=True)
class ReplayBenchmark:
    """Rescored against stored bonuses in replay, and time and memory over a long run."""

    parts: tuple[Part, ...] = get_args(Part)
    """What to measure: DQN on MountainCar, SAC on MountainCarContinuous, random actions on CartPole."""
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """One run of each learner and mode for each."""
    steps: int = 30_000
    """A learner's budget, in env steps."""
    long_run_steps: int = 2_000_000
    """The length of the long run."""
    out: Path = Path("runs/replay")
    """The folder for the results, as JSON."""


class UntilSolved(BaseCallback):
    """Stops once 8 of the last 10 episodes have reached the flag."""

    def __init__(self) -> None:
        super().__init__()
        self.successes: list[bool] = []
        self.first_success: int | None = None
        self.solved: int | None = None

    def _on_step(self) -> bool:
        for env in self.locals["dones"].nonzero()[0]:
            self.successes.append(not self.locals["infos"][env]["TimeLimit.truncated"])
            if self.successes[-1]:
                self.first_success = self.first_success or self.num_timesteps
            if sum(self.successes[-10:]) >= 8:
                self.solved = self.num_timesteps
        return self.solved is None


def learn(algorithm: str, mode: str, seed: int, steps: int, **overrides: Any) -> dict[str, Any]:
    """Env steps to the first success and to solving the task; None where the budget ran out."""
    started, env, progress = time.process_time(), make_vec_env(TASKS[algorithm], N_ENVS), UntilSolved()
    env = env if mode == "no bonus" else VecCuriosity(env)
    model = make_agent(algorithm, env, rescore=mode == "rescored", seed=seed, **overrides)
    model.learn(steps, progress)
    microseconds = round((time.process_time() - started) / model.num_timesteps * 1e6)
    return {"first_success": progress.first_success, "solved": progress.solved, "us_per_step": microseconds}


def learners(algorithm: str, settings: ReplayBenchmark) -> Rows:
    for mode in MODES:
        for seed in settings.seeds:
            yield {"mode": mode, "seed": seed} | learn(algorithm, mode, seed, settings.steps)


def long_run(steps: int) -> Rows:
    """The bonus's time per step and the process's memory, in each twentieth of a run of 16 envs."""
    env, rng = VectorCuriosity(gym.make_vec("CartPole-v1", 16), seed=0), np.random.default_rng(0)
    env.reset(seed=0)
    for part in range(1, 21):
        started, before = time.process_time(), env.curiosity.steps
        while env.curiosity.steps < steps * part / 20:
            env.step(rng.integers(2, size=16))
        microseconds = (time.process_time() - started) / max(1, env.curiosity.steps - before) * 1e6
        yield {"steps": env.curiosity.steps, "us_per_step": round(microseconds, 1), "peak_mb": _peak_mb()}


def _peak_mb() -> int:
    import resource  # not on Windows

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (2**20 if sys.platform == "darwin" else 2**10)


def main(settings: ReplayBenchmark) -> None:
    """Run the chosen parts; print each row as it comes, and save them."""
    settings.out.mkdir(parents=True, exist_ok=True)
    for part in settings.parts:
        rows = []
        for row in long_run(settings.long_run_steps) if part == "long_run" else learners(part, settings):
            print(part, *(f"{key}={value}" for key, value in row.items()), flush=True)
            rows.append(row)
        (settings.out / f"{part}.json").write_text(json.dumps({"version": 1, "rows": rows}, indent=1))
