"""What the engine's checkpoint holds, and how the engine goes on from one."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common import state
from ..common.arrays import Array

if TYPE_CHECKING:
    from .engine import Curiosity

FORMAT_VERSION = 1

_LEARNED = ("rng", "bonus", "normalizer", "task_scale", "recent", "steps", "learned_steps", "losses")


def _parts(engine: "Curiosity") -> dict[str, Any]:
    learned = {name: getattr(engine, name) for name in _LEARNED}
    return learned | {"episodes": engine.set_aside or engine.episodes}


def snapshot(engine: "Curiosity") -> state.Snapshot:
    """A copy of all the engine's state."""
    return state.snapshot(_parts(engine))


def _identity(engine: "Curiosity") -> dict[str, Any]:
    """What must match for a checkpoint to fit, and the same in words."""
    observations, actions = encodings = engine.problem.observations, engine.problem.actions
    shown = f"{len(observations.names)} features from {observations.names[0]} to {observations.names[-1]}"
    return {
        "features": [(each.names, [part.space.shape for part in each.parts]) for each in encodings],
        "spaces": f"observations {observations.space} ({shown}) and actions {actions.space}",
    }


def save(engine: "Curiosity", path: str | os.PathLike) -> None:
    state.write(
        path, "curiosity", FORMAT_VERSION, state=snapshot(engine), n_envs=engine.n_envs, **_identity(engine)
    )


def load(engine: "Curiosity", path: str | os.PathLike) -> None:
    saved, here = state.read(path, "curiosity", FORMAT_VERSION), _identity(engine)
    if saved["features"] != here["features"]:
        raise ValueError(f"{path} is for {saved['spaces']}, not for {here['spaces']}")
    if saved["n_envs"] != engine.n_envs:
        del saved["state"][1]["episodes"]
    current, backup = engine.episodes.current, snapshot(engine)
    try:
        _restore(engine, saved["state"])
    except Exception as error:  # torch raises many kinds for a network of another shape
        _restore(engine, backup)
        raise ValueError(f"{path} is for another bonus, mask or bonus_kwargs: {error}") from error
    if engine.set_aside is not None:
        engine.episodes = engine.new_episodes()
        engine.episodes.current = engine.set_aside.current
    _rejoin(engine, current)


def _restore(engine: "Curiosity", saved: state.Snapshot) -> None:
    parts = _parts(engine)
    parts["episodes"].current = parts["episodes"].current.copy()  # batches share the old array
    parts = state.restore(parts, saved)
    episodes = parts.pop("episodes", None) or engine.new_episodes()
    vars(engine).update(parts)
    setattr(engine, "set_aside" if engine.frozen else "episodes", episodes)


def _rejoin(engine: "Curiosity", current: Array) -> None:
    """Saved episodes go on, except in envs that are known to be somewhere else by now."""
    saved = engine.set_aside or engine.episodes
    known = ~np.isin(engine.envs, list(engine.adrift))
    moved = np.flatnonzero(known & (~saved.running | (current != saved.current).any(axis=1)))
    engine.adrift -= set(np.flatnonzero(saved.running).tolist())
    if len(moved):
        engine.begin(current[moved], moved)
