"""Times the bonuses, against RLeXplore's and through each wrapper, in microseconds a transition."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from rich.console import Console
from rich.table import Table
from stable_baselines3.common.vec_env import DummyVecEnv

from ...curiosity import BONUSES, CuriosityWrapper, VecCuriosity, VectorCuriosity
from .peer import PEERS, Peer

EPISODE = 200
ROLLOUT = 128
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Speed:
    """Time the bonuses, in microseconds of process time a transition.

    Attributes:
        parts: `peer` compares with RLeXplore, if it is installed; `wrappers` times each wrapper.
        bonuses: Which to time.
        warmup: Transitions before timing starts. The default fills both sides' memories.
        transitions: Transitions in each timed stretch.
        repeats: The number of timed stretches. Their median is reported.
    """

    parts: tuple[Literal["peer", "wrappers"], ...] = ("peer", "wrappers")
    bonuses: tuple[str, ...] = tuple(BONUSES)
    warmup: int = 16384
    transitions: int = 2048
    repeats: int = 5


class Film(gym.Env):
    """Shows prepared frames of a random walk, at almost no cost."""

    action_space = spaces.Discrete(4)

    def __init__(self, frames: np.ndarray) -> None:
        self.frames = frames
        low, high = (0, 255) if frames.dtype == np.uint8 else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, frames.shape[1:], frames.dtype.type)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(len(self.frames) - EPISODE))
        self.end = self.at + EPISODE
        return self.frames[self.at], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.at += 1
        return self.frames[self.at], 0.0, False, self.at == self.end, {}


def film(shape: Shape) -> Callable[[], Film]:
    walk = np.random.default_rng(0).standard_normal((1024, *shape), np.float32).cumsum(0)
    frames = (128 + 3 * walk).clip(0, 255).astype(np.uint8) if len(shape) == 3 else walk
    return lambda: Film(frames)


class Stopwatch:
    """The process time of a wrapper's steps, less that of the env beneath it."""

    def __init__(self, wrapper: type, make: Callable[[], Film], n_envs: int, bonus: str) -> None:
        vector: Any = {VecCuriosity: DummyVecEnv, VectorCuriosity: gym.vector.SyncVectorEnv}.get(wrapper)
        self.bare, inner = (vector([make] * n_envs) if vector else make() for _ in range(2))
        self.wrapped = wrapper(inner, bonus=bonus, seed=0)
        self.n_envs, self.single, self.rng = n_envs, vector is None, np.random.default_rng(0)
        self.bare.reset()
        self.wrapped.reset()

    def seconds(self, env: Any, transitions: int) -> float:
        actions = self.rng.integers(4, size=(transitions // self.n_envs, self.n_envs))
        start = time.process_time()
        for action in actions[:, 0] if self.single else actions:
            outcome = env.step(action)
            if self.single and outcome[3]:
                env.reset()
        return time.process_time() - start

    def costs(self, settings: Speed) -> Iterator[float]:
        self.seconds(self.wrapped, settings.warmup)
        n = settings.transitions
        for _ in range(settings.repeats):
            yield 1e6 * (self.seconds(self.wrapped, n) - self.seconds(self.bare, n)) / n


def peer_costs(name: str, make: Callable[[], Film], settings: Speed, n_envs: int = 16) -> Iterator[float]:
    """The peer's own scoring and learning, in rollouts of 128 steps. Our adapter's work is not counted."""
    env, rng = DummyVecEnv([make] * n_envs), np.random.default_rng(0)
    peer, obs = Peer(name, env.observation_space, env.action_space, n_envs), env.reset()
    for rollout in range(-math.ceil(settings.warmup / (ROLLOUT * n_envs)), settings.repeats):
        for actions in rng.integers(4, size=(ROLLOUT, n_envs)):
            next_obs, _, dones, infos = env.step(actions)
            peer.record(obs, actions, next_obs, dones, infos)
            obs = next_obs
        peer.seconds = 0.0
        peer.pay()
        if rollout >= 0:
            yield 1e6 * peer.seconds / (ROLLOUT * n_envs)


def compare(name: str, make: Callable[[], Film], settings: Speed) -> str:
    """The two take turns, so that a change in the machine's load falls on both."""
    watch = Stopwatch(VecCuriosity, make, 16, name)
    ours, peer = np.median(list(zip(watch.costs(settings), peer_costs(name, make, settings), strict=True)), 0)
    return f"{ours:.1f} / {peer:.1f} = {ours / peer:.2f}"


def _label(shape: Shape) -> str:
    return "x".join(map(str, shape)) if len(shape) > 1 else f"{shape[0]} features"


def against_peer(settings: Speed) -> Iterator[Table]:
    films = {_label(shape): film(shape) for shape in [(4,), (400,), (3, 64, 64)]}
    table = Table("bonus", *films, title="Ours / RLeXplore's = ratio, 16 envs", box=None)
    for name in filter(PEERS.__contains__, settings.bonuses):
        table.add_row(name, *(compare(name, make, settings) for make in films.values()))
    yield table


def through_wrappers(settings: Speed) -> Iterator[Table]:
    setups = [(CuriosityWrapper, 1), *((w, n) for n in (1, 16, 256) for w in (VectorCuriosity, VecCuriosity))]
    columns = [f"{wrapper.__name__.replace('Curiosity', '')} {n_envs}" for wrapper, n_envs in setups]
    for shape in [(4,), (400,), (84, 84, 1)]:
        table, make = Table("bonus", *columns, title=_label(shape), box=None), film(shape)
        for name in settings.bonuses:
            watches = (Stopwatch(wrapper, make, n_envs, name) for wrapper, n_envs in setups)
            table.add_row(name, *(f"{np.median(list(watch.costs(settings))):.1f}" for watch in watches))
        yield table


def main(settings: Speed) -> None:
    """Runs the chosen parts on one thread, and prints their tables."""
    if settings.transitions < 256 or settings.transitions % 256 or settings.repeats < 1:
        raise ValueError(f"transitions must be a multiple of 256 and repeats at least 1, got {settings}")
    if "peer" in settings.parts and not find_spec("rllte"):
        raise ValueError("RLeXplore is not installed: see docs/speed.md, or pass --parts wrappers")
    torch.set_num_threads(1)
    for part in settings.parts:
        for table in {"peer": against_peer, "wrappers": through_wrappers}[part](settings):
            Console(width=140).print(table)
