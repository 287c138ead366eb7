"""Saves and restores a user's bonus or estimator by walking its attributes.

A snapshot is a `[kind, state]` list, or the `state_dict` of one of our own objects. A part that is shared is
one list in several places, and stays so in a file.
"""

import copy
import dataclasses
import enum
import functools
import inspect
import logging
from collections import Counter, deque
from pathlib import PurePath
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
import torch

from ..transitions import Transitions
from .handle import Handle
from .migration import upgrade_object
from .names import is_built_in

_PLAIN = (bool, int, float, str, bytes, type(None))
_TORCH = torch.nn.Module | torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler
_CONSTANT = (
    *(type, ModuleType, functools.partial, enum.Enum, PurePath, slice, range, logging.Logger),
    *(np.dtype, np.ufunc, torch.dtype, torch.device, gymnasium.Space, Handle),
)
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, dict, list, tuple, deque, set)}


def _is_constant(value: Any) -> bool:
    """Functions, devices and frozen dataclasses are settings, which the constructor rebuilds."""
    if isinstance(value, _CONSTANT) or inspect.isroutine(value):
        return True
    return dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]


def _saves_itself(value: Any) -> bool:
    return is_built_in(type(value)) and hasattr(value, "load_state_dict")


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


def snapshot(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """A copy of the state of `value`, as tensors and plain values."""
    seen = {} if seen is None else seen
    if isinstance(value, np.generic):
        return ["scalar", (value.item(), value.dtype.str)]
    if all(type(item) in _PLAIN for item in (value if type(value) in (list, tuple) else [value])):
        return ["plain", copy.copy(value)]
    if _is_constant(value):
        return ["skip", None]
    if id(value) not in seen and _saves_itself(value):
        state = value.state_dict()
        seen[id(value)] = copy.deepcopy(state) if isinstance(value, torch.nn.Module) else state
    elif id(value) not in seen:
        seen[id(value)] = []  # its own parts may point back to it
        seen[id(value)].extend(_kind_and_state(value, seen))
    return seen[id(value)]


def _kind_and_state(value: Any, seen: dict[int, Any]) -> tuple[str, Any]:
    match value:
        case Transitions():
            return "transitions", [torch.tensor(column) for column in value.columns]
        case np.ndarray():
            return "array", torch.from_numpy(value.copy("K"))
        case torch.Tensor():
            return "tensor", (value.detach().to("cpu", copy=True), str(value.device))
        case torch.Generator():
            return "torch_rng", value.get_state()
        case np.random.Generator():
            return "numpy_rng", value.bit_generator.state
        case set():
            return "set", list(map(_plain, value))
    if container := next((name for name, kind in _CONTAINERS.items() if isinstance(value, kind)), None):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return container, {_plain(key): snapshot(child, seen) for key, child in items}
    parts = {name: snapshot(child, seen) for name, child in _attributes(value).items()}
    weights = copy.deepcopy(value.state_dict()) if isinstance(value, _TORCH) else None
    return "object", (type(value).__name__, parts, weights)


def restore(target: Any, saved: Any) -> Any:
    """Puts a snapshot into `target`, in place where it can, and returns the result.

    An object that builds its parts lazily defines `before_restore(parts)` to build them first.

    Raises:
        ValueError: If `target` is made of other classes. It may then be half restored.
    """
    with torch.inference_mode(False), torch.no_grad():
        return _Restorer().restore(target, saved)


def _require_class(target: Any, name: str | None) -> None:
    if name != type(target).__name__:
        raise ValueError(f"it holds a {name or 'built-in part'} where this has a {type(target).__name__}")


class _Restorer:
    """Remembers what it has restored, so that parts are shared exactly where they were when saved."""

    def __init__(self) -> None:
        self.done: dict[int, Any] = {}
        self.used: set[int] = set()

    def restore(self, target: Any, saved: Any) -> Any:
        if id(saved) not in self.done:
            if id(target) in self.used and not _is_constant(target):
                target = copy.copy(target.clone() if isinstance(target, torch.Tensor) else target)
            self.done[id(saved)] = target  # its own parts may point back to it
            if isinstance(saved, dict) or (saved[0] == "object" and _saves_itself(target)):
                self._built_in(
                    target, saved if isinstance(saved, dict) else upgrade_object(target, *saved[1])
                )
            else:
                self.done[id(saved)] = self._by_kind(target, *saved)
            self.used.add(id(self.done[id(saved)]))
        return self.done[id(saved)]

    def _built_in(self, target: Any, state: dict[str, Any]) -> None:
        if "class" in state or not _saves_itself(target):
            _require_class(target, state.get("class"))
        target.load_state_dict(state)

    def _by_kind(self, target: Any, kind: str, state: Any) -> Any:
        match kind:
            case "skip":
                return target
            case "plain":
                return copy.copy(state)
            case "scalar":
                return np.dtype(state[1]).type(state[0])
            case "transitions":
                return Transitions(*(column.numpy().copy() for column in state))
            case "torch_rng":
                return (target or torch.Generator()).set_state(state)
            case "numpy_rng":
                target = target or np.random.default_rng()
                target.bit_generator.state = state
                return target
            case "array" | "tensor":
                return _restore_values(target, kind, state)
            case "object":
                return self._object(target, *state)
        return self._container(
            target if isinstance(target, _CONTAINERS[kind]) else _CONTAINERS[kind](), state
        )

    def _children(self, children: dict, parts: dict) -> dict:
        return {key: self.restore(children.get(key), part) for key, part in parts.items()}

    def _container(self, target: Any, parts: Any) -> Any:
        if isinstance(target, set):
            items: Any = parts
        elif isinstance(target, dict):
            items = self._children(target, parts)
        else:
            items = self._children(dict(enumerate(target)), parts).values()
        if isinstance(target, tuple):
            return getattr(target, "_make", tuple)(items)
        target.clear()
        (target.update if isinstance(target, dict | set) else target.extend)(items)
        return target

    def _object(self, target: Any, name: str, parts: dict, weights: Any) -> Any:
        _require_class(target, name)
        if hasattr(target, "before_restore"):
            target.before_restore(parts)
        if weights is not None:
            target.load_state_dict(copy.deepcopy(weights))
        present = _attributes(target)
        vars(target).update(self._children(present, parts))
        for later in present.keys() - parts.keys():
            if not _is_constant(present[later]):
                del vars(target)[later]
        return target


def _restore_values(target: Any, kind: str, state: Any) -> Any:
    """Arrays and tensors are overwritten where they fit, as something else may be a view of them."""
    values = state.numpy() if kind == "array" else state[0]
    fits = getattr(target, "dtype", None) is values.dtype and target.shape == values.shape
    if fits and (kind == "tensor" or (isinstance(target, np.ndarray) and target.flags.writeable)):
        target[...] = values
        return target
    if kind == "array":
        return values.copy("K")
    home = getattr(target, "device", state[1] if torch.cuda.is_available() else "cpu")
    return values.to(home, copy=True)
