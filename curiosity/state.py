"""Saves and restores the state of an object by walking its attributes."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

_PLAIN = bool | int | float | str | None
_TORCH = torch.nn.Module | torch.optim.Optimizer


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else vars(value)


def _is_constant(value: Any) -> bool:
    """Functions, devices and frozen dataclasses are settings, which the constructor rebuilds."""
    if isinstance(value, _TORCH):
        return False
    frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
    return frozen or callable(value) or isinstance(value, torch.device)


def snapshot(value: Any, seen: set[int] | None = None) -> tuple[str, Any]:
    """The state of `value` as tensors and plain values, tagged with its kind."""
    seen = set() if seen is None else seen
    if isinstance(value, np.generic):
        return "plain", value.item()
    if isinstance(value, _PLAIN):
        return "plain", value
    if isinstance(value, np.ndarray):
        return "array", torch.from_numpy(value.copy())
    if isinstance(value, torch.Tensor):
        return "tensor", value.detach().cpu().clone()
    if isinstance(value, list | tuple) and all(isinstance(item, _PLAIN) for item in value):
        return "plain", value[:]
    if id(value) in seen or _is_constant(value):
        return "skip", None
    seen.add(id(value))
    if isinstance(value, _TORCH):
        return "torch", value.state_dict()
    if isinstance(value, torch.Generator):
        return "torch_rng", value.get_state()
    if isinstance(value, np.random.Generator):
        return "numpy_rng", value.bit_generator.state
    return "parts", {key: snapshot(child, seen) for key, child in _children(value).items()}


def restore(target: Any, saved: tuple[str, Any]) -> Any:
    """Puts a snapshot into `target`, in place where it can, and returns the result.

    An object that builds its parts lazily defines `before_restore(parts)` to build them first.
    """
    kind, state = saved
    if kind == "plain":
        return state
    if kind == "array":
        return state.numpy().copy()
    if kind == "tensor":
        return state.clone() if target is None else target.detach().resize_(state.shape).copy_(state)
    if kind == "torch":
        target.load_state_dict(state)
    elif kind == "torch_rng":
        target.set_state(state)
    elif kind == "numpy_rng":
        target.bit_generator.state = state
    elif kind == "parts":
        if hasattr(target, "before_restore"):
            target.before_restore(state)
        children = _children(target)
        for key, child in state.items():
            children[key] = restore(children.get(key), child)
        if isinstance(target, list | tuple):
            return type(target)(children.values())
    return target


def write(path: str | os.PathLike, kind: str, version: int, **contents: Any) -> None:
    """Writes a checkpoint atomically: a reader finds the old file or the new one, never a part."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        torch.save({"kind": kind, "version": version, **contents}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def read(path: str | os.PathLike, kind: str, version: int) -> dict[str, Any]:
    """Reads what `write` wrote, without running any code from the file."""
    with open(path, "rb") as file:
        try:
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
