"""Saves and restores the state of an object by walking its attributes."""

import copy
import dataclasses
import enum
import functools
import inspect
import logging
import os
import zipfile
from collections import Counter, deque
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
import torch

from ..encoding.features import Features
from ..transitions import Transitions

Snapshot = tuple[str, Any]

_PLAIN = (bool, int, float, str, bytes, type(None))
_TORCH = torch.nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler
_CONSTANT = (
    *(type, ModuleType, functools.partial, enum.Enum, PurePath, slice, range, logging.Logger),
    *(np.dtype, np.ufunc, torch.dtype, torch.device, gymnasium.Space, Features),
)
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, dict, list, tuple, deque, set)}


def _is_constant(value: Any) -> bool:
    """Functions, devices and frozen dataclasses are settings, which the constructor rebuilds."""
    if isinstance(value, _CONSTANT) or inspect.isroutine(value):
        return True
    return dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]


def _plain(value: Any) -> Any:
    """A dict's key or a set's item, in built-in types."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) not in _PLAIN:
        raise TypeError(f"a checkpoint cannot hold a key of type {type(value).__name__}")
    return value


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, torch.nn.Module):
        return {name: child for name, child in vars(value).items() if not name.startswith("_")}
    if isinstance(value, _TORCH):
        return {}
    if not hasattr(value, "__dict__"):
        raise TypeError(f"a checkpoint cannot hold a {type(value).__name__}")
    return dict(vars(value))


def snapshot(value: Any, seen: dict[int, tuple] | None = None, path: tuple = ()) -> Snapshot:
    """A copy of the state of `value` as tensors and plain values, tagged with its kind."""
    seen = {} if seen is None else seen
    if type(value) in _PLAIN or isinstance(value, np.generic):
        return (
            ("scalar", (value.item(), value.dtype.str)) if isinstance(value, np.generic) else ("plain", value)
        )
    if type(value) in (list, tuple) and all(type(item) in _PLAIN for item in value):
        return "plain", value[:]
    if isinstance(value, Transitions):
        return "transitions", [torch.tensor(getattr(value, name)) for name in value.__slots__]
    if _is_constant(value):
        return "skip", None
    if id(value) in seen:
        return "same", seen[id(value)]
    seen[id(value)] = path
    if isinstance(value, np.ndarray):
        return "array", torch.from_numpy(value.copy("K"))
    if isinstance(value, torch.Tensor):
        return "tensor", (value.detach().to("cpu", copy=True), str(value.device))
    if isinstance(value, torch.Generator):
        return "torch_rng", value.get_state()
    if isinstance(value, np.random.Generator):
        return "numpy_rng", value.bit_generator.state
    return _snapshot_parts(value, seen, path)


def _snapshot_parts(value: Any, seen: dict[int, tuple], path: tuple) -> Snapshot:
    container = next((name for name, kind in _CONTAINERS.items() if isinstance(value, kind)), None)
    if container == "set":
        return container, list(map(_plain, value))
    if isinstance(value, dict):
        children = {_plain(key): child for key, child in value.items()}
    else:
        children = dict(enumerate(value)) if container else _attributes(value)
    parts = {key: snapshot(child, seen, (*path, key)) for key, child in children.items()}
    if container:
        return container, parts
    weights = copy.deepcopy(value.state_dict()) if isinstance(value, _TORCH) else None
    return "object", (type(value).__name__, parts, weights)


def restore(target: Any, saved: Snapshot) -> Any:
    """Puts a snapshot into `target`, in place where it can, and returns the result.

    An object that builds its parts lazily defines `before_restore(parts)` to build them first.

    Raises:
        ValueError: If `target` is made of other classes or networks. It may then be half restored.
    """
    with torch.inference_mode(False), torch.no_grad():
        return _Restorer().restore(target, saved, ())


class _Restorer:
    """Remembers what it has restored, so that parts are shared exactly where they were when saved."""

    def __init__(self) -> None:
        self.by_path: dict[tuple, Any] = {}
        self.used: set[int] = set()

    def restore(self, target: Any, saved: Snapshot, path: tuple) -> Any:
        kind, state = saved
        if kind == "plain":
            return copy.copy(state)
        if kind == "scalar":
            return np.dtype(state[1]).type(state[0])
        if kind == "transitions":
            return Transitions(*(column.numpy().copy() for column in state))
        if kind in ("skip", "same"):
            return target if kind == "skip" else self.by_path[state]
        if id(target) in self.used:
            target = copy.copy(target.clone() if isinstance(target, torch.Tensor) else target)
        if kind in _CONTAINERS and not isinstance(target, _CONTAINERS[kind]):
            target = _CONTAINERS[kind]()
        self.by_path[path] = target  # its own parts may point back to it
        if kind == "object":
            result = self._object(target, path, *state)
        elif kind in _CONTAINERS:
            result = self._container(target, state, path)
        else:
            result = _restore_leaf(target, kind, state)
        self.by_path[path] = result
        self.used.add(id(result))
        return result

    def _children(self, children: dict, parts: dict, path: tuple) -> dict:
        return {key: self.restore(children.get(key), part, (*path, key)) for key, part in parts.items()}

    def _container(self, target: Any, parts: Any, path: tuple) -> Any:
        if isinstance(target, set):
            items: Any = parts
        elif isinstance(target, dict):
            items = self._children(target, parts, path)
        else:
            items = self._children(dict(enumerate(target)), parts, path).values()
        if isinstance(target, tuple):
            return getattr(target, "_make", tuple)(items)
        target.clear()
        (target.update if isinstance(target, dict | set) else target.extend)(items)
        return target

    def _object(self, target: Any, path: tuple, name: str, parts: dict, weights: Any) -> Any:
        if type(target).__name__ != name:
            where = ".".join(map(str, path))
            raise ValueError(f"its {where} is a {name}, but here that is a {type(target).__name__}")
        if hasattr(target, "before_restore"):
            target.before_restore(parts)
        if weights is not None:
            target.load_state_dict(copy.deepcopy(weights))
        present = _attributes(target)
        vars(target).update(self._children(present, parts, path))
        for later in present.keys() - parts.keys():
            del vars(target)[later]
        return target


def _restore_leaf(target: Any, kind: str, state: Any) -> Any:
    """Arrays and tensors are overwritten where they fit, as something else may be a view of them."""
    if kind == "torch_rng":
        return (target or torch.Generator()).set_state(state)
    if kind == "numpy_rng":
        target = target or np.random.default_rng()
        target.bit_generator.state = state
        return target
    values = state.numpy() if kind == "array" else state[0]
    fits = getattr(target, "dtype", None) is values.dtype and target.shape == values.shape
    if fits and (kind == "tensor" or (isinstance(target, np.ndarray) and target.flags.writeable)):
        target[...] = values
        return target
    if kind == "array":
        return values.copy("K")
    home = getattr(target, "device", state[1] if torch.cuda.is_available() else "cpu")
    return values.to(home, copy=True)


def write(path: str | os.PathLike, kind: str, version: int, **contents: Any) -> None:
    """Writes a checkpoint atomically: a reader finds the old file or the new one, never a part."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            torch.save({"kind": kind, "version": version, **contents}, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike, kind: str, version: int) -> dict[str, Any]:
    """Reads what `write` wrote, without running any code from the file."""
    with open(path, "rb") as file:
        try:
            if bad := zipfile.ZipFile(file).testzip():  # torch ignores the checksums
                raise zipfile.BadZipFile(bad)
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds for a damaged file
            raise ValueError(f"{path} is damaged or is not a {kind} checkpoint") from error
    if not isinstance(contents, dict) or contents.get("kind") != kind:
        raise ValueError(f"{path} is not a {kind} checkpoint")
    if contents["version"] > version:
        raise ValueError(
            f"{path} has format version {contents['version']}; this release reads up to {version}"
        )
    return contents
