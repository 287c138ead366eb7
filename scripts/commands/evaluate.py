"""`curiogym evaluate`: a saved run's task return, success rate, credal bounds and a GIF."""

import dataclasses
import dis
import inspect
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import tyro
from PIL import Image
from scipy import stats

from ... import credal
from ...agents import RunSettings, load_run
from ...agents.runs.folder import write_json
from ...agents.runs.tasks import make_env, succeeded
from ...agents.runs.workers import Failure
from ...credal.returns.policies import Actor
from ...credal.returns.real import EPISODES_AT_ONCE, Episodes
from ...curiosity.common.names import look_up
from ..flags import print_table
from ..report import Interval

MAX_FRAMES = 300
GIF_SIDE = 400


@dataclass(frozen=True)
class Evaluate:
    """Play a saved run's agent without its bonus. Loading unpickles, so use only runs that you trust.

    Attributes:
        run: The run's folder. It gets evaluation.json and agent.gif.
        episodes: The number of episodes.
        ranges: Env parameters that are known only by their range, as in `slip=0,0.3`. Each is an argument
            of the env's constructor, or else an attribute of the env.
        credal_episodes: The number of episodes behind the lower and upper return.
        deterministic: Take the likeliest action, instead of sampling one.
        max_steps: Cut episodes at this length.
        gif: Whether to film one episode.
        seed: Of the episodes.
    """

    run: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RUN")]
    episodes: int = 100
    ranges: dict[str, Any] = field(default_factory=dict)
    credal_episodes: int = 1000
    deterministic: bool = False
    max_steps: int | None = None
    gif: bool = True
    seed: int = 0


class _Witness(gym.Wrapper):
    """Keeps an episode's last `info` and, if the env renders, at most `MAX_FRAMES` evenly spaced frames."""

    def __init__(self, env: gym.Env, film: bool) -> None:
        super().__init__(env)
        self.info: dict[str, Any] = {}
        self.frames: list[Image.Image] = []
        self.film, self.steps, self.stride = film, 0, 1

    def step(self, action: Any) -> Any:
        *outcome, self.info = super().step(action)
        if self.film and (self.steps % self.stride == 0 or outcome[2] or outcome[3]):
            if len(self.frames) == MAX_FRAMES:
                self.frames, self.stride = self.frames[::2], 2 * self.stride
            self.frames.append(Image.fromarray(np.asarray(self.render(), np.uint8)))
            self.frames[-1].thumbnail((GIF_SIDE, GIF_SIDE))
        self.steps += 1
        return *outcome, self.info


def _play(
    actor: Actor, run: RunSettings, seeds: np.ndarray, max_steps: int | None, film: bool = False
) -> Iterator[tuple[float, _Witness]]:
    witnesses: list[_Witness] = []

    def build() -> gym.Env:
        witnesses.append(_Witness(make_env(run, render_mode="rgb_array") if film else make_env(run), film))
        return witnesses[-1]

    for first in range(0, len(seeds), EPISODES_AT_ONCE):
        witnesses.clear()
        returns = Episodes(actor, build, max_steps=max_steps)({}, seeds[first : first + EPISODES_AT_ONCE])
        yield from zip(returns.tolist(), witnesses, strict=True)


def mean_interval(values: list[float]) -> Interval:
    """The mean with Student's 95% interval, which is NaN if the values show no spread."""
    mean = float(np.mean(values))
    if not np.ptp(values):
        return Interval(mean, math.nan, math.nan)
    return Interval(mean, *map(float, stats.t.interval(0.95, len(values) - 1, mean, stats.sem(values))))


def share_interval(events: list[bool]) -> Interval:
    """The share of true events with its exact 95% interval."""
    test = stats.binomtest(sum(events), len(events))
    return Interval(float(test.statistic), *map(float, test.proportion_ci()))


def _varied_env(run: RunSettings, attributes: set[str], /, **values: float) -> gym.Env:
    env = make_env(run, **{name: value for name, value in values.items() if name not in attributes})
    for name in attributes:
        setattr(env.unwrapped, name, values[name])
    return env


def _attributes_among(ranges: dict[str, Any], run: RunSettings) -> set[str]:
    """Checks the ranges, and returns the names that the env's constructor does not take."""
    with make_env(run) as env:
        parameters = inspect.signature(type(env.unwrapped)).parameters
        numbers = {name for name, value in vars(env.unwrapped).items() if isinstance(value, int | float)}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, ends in ranges.items():
        if not takes_any:
            look_up("env parameter", name, dict.fromkeys([*parameters, *sorted(numbers)]))
        if not (isinstance(ends, list | tuple) and len(ends) == 2):
            raise ValueError(f"give a range as {name}=LOW,HIGH, got {ends!r}")
    attributes = ranges.keys() & numbers - parameters.keys()
    if sources := attributes & _read_by_constructor(type(env.unwrapped)):
        raise ValueError(
            f"the env derives other values from {min(sources)} when it is built, and they would go stale; "
            "make it a constructor argument, or call credal.return_bounds with configure="
        )
    return attributes


def _read_by_constructor(cls: type) -> set[str]:
    constructors = filter(inspect.isfunction, (vars(base).get("__init__") for base in cls.__mro__))
    steps = (step for constructor in constructors for step in dis.get_instructions(constructor))
    return {step.argval for step in steps if step.opname == "LOAD_ATTR"}


def _film(actor: Actor, run: RunSettings, seeds: np.ndarray, settings: Evaluate) -> str:
    with make_env(run) as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            return "none, as the env has no rgb_array mode"
        fps = env.metadata.get("render_fps") or 30
    try:
        ((task_return, witness),) = _play(actor, run, seeds[:1], settings.max_steps, film=True)
    except Exception as error:  # a missing library or display must not cost the figures
        return f"none, as rendering failed: {Failure.of(error).reason}"
    first, *rest = witness.frames
    durations = [max(1000 / fps, 20)] * len(rest) + [1000]
    first.save(
        path := settings.run / "agent.gif", save_all=True, append_images=rest, duration=durations, loop=0
    )
    return f"{path}, an episode with return {task_return:.4g}"


def main(settings: Evaluate) -> None:
    """Prints the evaluation, and saves it in the run's folder."""
    if settings.episodes < 2 or settings.seed < 0:
        raise ValueError(
            f"episodes must be at least 2 and seed at least 0, got {settings.episodes} and {settings.seed}"
        )
    loaded = load_run(settings.run)
    loaded.env.close()
    run, model = loaded.settings, loaded.model
    attributes = _attributes_among(settings.ranges, run)
    actor = Actor(model, deterministic=settings.deterministic)
    seeds = np.random.default_rng(settings.seed).integers(2**31, size=settings.episodes)
    played = [(value, witness.info) for value, witness in _play(actor, run, seeds, settings.max_steps)]
    returns = [value for value, _ in played]
    successes = [succeeded(run, *episode) for episode in played]

    task_return = mean_interval(returns)
    lines = [("Agent", f"{run.env} after {model.num_timesteps:,} steps, over {settings.episodes} episodes")]
    lines.append(("Task return", f"{task_return}" + " in every episode" * math.isnan(task_return.low)))
    saved: dict[str, Any] = {
        "steps": model.num_timesteps,
        "returns": returns,
        "task_return": _plain(task_return),
    }
    if any(success is not None for success in successes):
        # Some envs give no verdict when time runs out. That is no success.
        saved["success_rate"] = _plain(rate := share_interval(list(map(bool, successes))))
        lines.append(("Success rate", "{:.0%} [{:.0%}, {:.0%}]".format(*rate)))
    if settings.ranges:
        for side, result in _bounds(model, partial(_varied_env, run, attributes), settings)._asdict().items():
            saved[f"{side}_return"] = dataclasses.asdict(result)
            lines.append((f"{side.title()} return", _describe(result)))
        if saved["lower_return"]["value"] > saved["upper_return"]["value"]:
            lines.append(("", "The two estimates cross: these episodes show no effect of the ranges."))
    chosen = dataclasses.asdict(settings) | {"run": None}
    write_json(settings.run / "evaluation.json", {"format_version": 1, "settings": chosen, **saved})
    if settings.gif:
        lines.append(("GIF", _film(actor, run, seeds, settings)))
    print_table(lines)
    print("Brackets hold 95% intervals.")


def _plain(interval: Interval) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in interval._asdict().items()}


def _bounds(model: Any, build: Any, settings: Evaluate) -> credal.Bounds:
    with warnings.catch_warnings(action="ignore", category=credal.ConvergenceWarning):  # see `_describe`
        return credal.return_bounds(
            model,
            build,
            settings.ranges,
            episodes=settings.credal_episodes,
            deterministic=settings.deterministic,
            max_steps=settings.max_steps,
            seed=settings.seed,
        )


def _describe(result: credal.Result) -> str:
    means = ", ".join(f"{name} averages {member['mean']:.3g}" for name, member in result.parameters.items())
    problems = "".join(f"; NOT CONVERGED: {problem}" for problem in result.problems)
    return f"{Interval(result.value, *result.interval)} where {means}{problems}"
