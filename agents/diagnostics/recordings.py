"""Gathers transitions to inspect: from an env, a saved run, an .npz file or a Minari data set."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ...credal.returns.policies import Actor
from ...curiosity import Transitions
from ...curiosity.common.arrays import Array
from ...curiosity.encoding.features import Features
from ...curiosity.world_model import WorldModel
from ...envs import FloorPlan
from .. import RunSettings, load_run
from ..monitoring.maps import floor_plan, world_model
from ..runs.tasks import make_envs

LANES = 16
MAX_VALUES = 2**27
MAX_CATEGORIES = 512
NPZ_KEYS = {
    "observations": ("observations", "obs", "observation"),
    "actions": ("actions", "action", "acts"),
    "next_observations": ("next_observations", "next_obs", "next_observation"),
}
NPZ_ENDS = (
    "dones",
    "done",
    "terminals",
    "timeouts",
    "terminations",
    "truncations",
    "terminated",
    "truncated",
)


@dataclass
class Recording:
    """True transitions in time order, from several lanes side by side.

    Attributes:
        observations: Their encoding.
        actions: The same for the actions.
        transitions: The rows.
        age: The number of steps that each row's episode had taken before it.
        frame: One raw observation, to draw on.
        plan: The floor plan, in our rooms.
        positions: With a plan, where each row ended.
        world: A saved run's own model, unless its mask was switched off.
    """

    observations: Features
    actions: Features
    transitions: Transitions
    age: Array
    frame: Any
    plan: FloorPlan | None = None
    positions: Array | None = None
    world: WorldModel | None = None


def _check_size(steps: int, observations: Features) -> None:
    if steps * len(observations.names) > MAX_VALUES:
        most = MAX_VALUES // len(observations.names)
        raise ValueError(f"with {len(observations.names):,} features, steps can be at most {most:,}")


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, dict):
        return {key: _row(part, index) for key, part in batch.items()}
    return tuple(_row(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]


def from_env(settings: RunSettings, steps: int) -> Recording:
    """Random actions in an env."""
    env = make_envs(settings.changed({"n_envs": LANES}))
    return _roll_out(env, Features(env.observation_space), steps)


def from_run(folder: Path, steps: int, seed: int) -> Recording:
    """The run's agent in half of the envs, and random actions, which go where it will not, in the others."""
    run = load_run(folder)
    run.env.close()
    env = make_envs(run.settings.changed({"n_envs": LANES, "seed": seed}))
    features = run.curiosity.problem.observations if run.curiosity else Features(env.observation_space)
    with (actor := Actor(run.model, deterministic=False)).playing(seed):
        recording = _roll_out(env, features, steps, actor)
    if (world := world_model(run.curiosity)) is not None and world.maskable.any():
        recording.world = world
    return recording


def _roll_out(env: VecEnv, features: Features, steps: int, actor: Actor | None = None) -> Recording:
    _check_size(steps, features)
    encoding, plan, lanes = Features(env.action_space, root="action"), floor_plan(env), np.arange(LANES)
    batches, ages, positions = [], [np.zeros(LANES, int)], []
    raw: Any = env.reset()
    current = features.encode(raw, LANES)
    for _ in range(-(-steps // LANES)):
        actions = np.array([env.action_space.sample() for _ in lanes])
        if actor is not None:
            actions[::2] = actor([_row(raw, lane) for lane in lanes[::2]], env.envs[::2])  # type: ignore[attr-defined]
        raw, _, dones, infos = env.step(actions)
        reached = (following := features.encode(raw, LANES)).copy()
        for lane in dones.nonzero()[0]:
            reached[lane] = features.encode(infos[lane]["terminal_observation"], 1)
        batches.append(Transitions(current, encoding.encode(actions, LANES), reached, lanes))
        ages.append((ages[-1] + 1) * ~dones)
        positions += [info["position"] for info in infos] if plan else []
        current = following
    env.close()
    rows, age = Transitions.join(batches), np.concatenate(ages[:-1])
    return Recording(features, encoding, rows, age, _row(raw, 0), plan, np.array(positions) if plan else None)


def from_npz(path: Path, steps: int) -> Recording:
    """Arrays `observations` and `actions`, with `next_observations`, or flags at episodes' ends, or both."""
    obs, actions, reached, ends = _read_npz(path)
    features, encoding = Features(_space_of(obs, reached)), Features(_space_of(actions), root="action")
    _check_size(min(steps, len(obs)), features)
    rows, lanes = _side_by_side(len(obs), steps)
    before, after = (features.encode(values[rows], len(rows)) for values in (obs, reached))
    transitions = Transitions(before, encoding.encode(actions[rows], len(rows)), after, lanes)
    starts = np.flatnonzero(np.append(True, ends[:-1]))
    age = rows - starts[starts.searchsorted(rows, "right") - 1]
    return Recording(features, encoding, transitions, age, obs[0])


def _read_npz(path: Path) -> tuple[Array, Array, Array, Array]:
    """Observations, actions, the observations reached, and whether each row is its episode's last."""
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an .npz file")
    with np.load(path) as file:
        keys = {key.lower(): key for key in file}
        found = {name: file[keys[key]] for name, known in NPZ_KEYS.items() for key in known if key in keys}
        flags = {key: file[keys[key]].ravel() for key in NPZ_ENDS if key in keys}
    if not ({"observations", "actions"} <= found.keys() and (flags or "next_observations" in found)):
        needed = "observations, actions, and next_observations or dones"
        raise ValueError(f"{path} needs the arrays {needed}; it has {', '.join(keys.values())}")
    _check_arrays(path, found | flags)
    obs, actions = np.atleast_1d(found["observations"], found["actions"])
    ends = np.any([np.zeros(len(obs)), *flags.values()], axis=0)
    if (reached := found.get("next_observations")) is None:
        rows = np.flatnonzero(~ends[:-1])
        obs, actions, reached, ends = obs[rows], actions[rows], obs[rows + 1], ends[rows + 1]
    check_enough(len(obs))
    if reached.shape != obs.shape:
        raise ValueError(f"{path} has observations of shape {obs.shape}, but next ones of {reached.shape}")
    ends[:-1] |= (obs[1:] != reached[:-1]).any(axis=tuple(range(1, obs.ndim)))
    return obs, actions, reached, ends


def _check_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    lengths = {name: len(np.atleast_1d(values)) for name, values in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the arrays of {path} need one row for each step, but their lengths are {lengths}")
    for name, values in arrays.items():
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise ValueError(f"{name} in {path} must hold finite numbers only")


def check_enough(rows: int) -> None:
    if rows < 2048:
        raise ValueError(f"telling noise from signal takes at least 2,048 transitions, got {rows:,}")


def _space_of(*arrays: Array) -> spaces.Space:
    """One column of a few whole numbers holds categories."""
    first, low, high = arrays[0], min(map(np.min, arrays)), max(map(np.max, arrays))
    if first.dtype.kind in "iu" and first.size == len(first) and int(high) - int(low) < MAX_CATEGORIES:
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low))
    if first.dtype == np.uint8:
        return spaces.Box(0, 255, first.shape[1:], np.uint8)
    return spaces.Box(-np.inf, np.inf, first.shape[1:] or (1,))


def _side_by_side(length: int, steps: int) -> tuple[Array, Array]:
    """Up to `steps` rows, from stretches spread evenly over the data, and the lane of each."""
    depth = min(length, steps) // LANES
    rows = np.arange(depth)[:, None] + np.arange(LANES) * (length // LANES)
    return rows.ravel(), np.tile(np.arange(LANES), depth)


def from_minari(name: str, steps: int, seed: int) -> Recording:
    """Episodes drawn from a local data set. Nothing is downloaded."""
    try:
        import minari
    except ModuleNotFoundError:
        raise ModuleNotFoundError("reading a data set needs Minari: pip install 'curiogym[minari]'") from None
    dataset = minari.load_dataset(name, download=False)
    features, encoding = Features(dataset.observation_space), Features(dataset.action_space, root="action")
    check_enough(dataset.total_steps)
    _check_size(min(steps, dataset.total_steps), features)
    batches, total = [], 0
    for episode in dataset.iterate_episodes(np.random.default_rng(seed).permutation(dataset.episode_indices)):
        obs, n = features.encode(episode.observations, len(episode) + 1), len(episode)
        batches.append(Transitions(obs[:-1], encoding.encode(episode.actions, n), obs[1:], np.zeros(n, int)))
        if (total := total + n) >= steps:
            break
    rows, lanes = _side_by_side(total, steps)
    transitions = replace(Transitions.join(batches)[rows], env=lanes)
    age = np.concatenate([np.arange(len(batch)) for batch in batches])
    return Recording(features, encoding, transitions, age[rows], _row(episode.observations, 0))
