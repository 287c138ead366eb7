"""Sets attributes of an env so that the values which its constructor derives from them follow."""

import dis
import inspect
from functools import cache
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

ADVICE = "make it a constructor argument, or set it in configure="


def set_attributes(env: Any, values: dict[str, Any], kwargs: dict[str, Any] | None) -> None:
    """Set attributes of an unwrapped env. ``kwargs`` are its constructor's, unless its spec has them."""
    cls: type = type(env)
    if sources := sorted(values.keys() & _read_when_built(cls)):
        entry = getattr(env.spec, "entry_point", None)
        if cls is (gym.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry):
            kwargs = env.spec.kwargs
        if kwargs is None:
            raise ValueError(f"the env derives other values from {sources[0]} when built; {ADVICE}")
        values = _later_changes(env, kwargs) | values
        env.__class__ = type(cls.__name__, (cls,), {name: _constant(value) for name, value in values.items()})
        _construct_again(env, kwargs)
        env.__class__ = cls
    for name, value in values.items():
        setattr(env, name, value)


def _later_changes(env: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the numbers and texts that were set after the constructor, which running it again undoes."""
    before: dict[str, Any] = {name: old for name, old in vars(env).items() if isinstance(old, Real | str)}
    _construct_again(env, kwargs)
    return {name: value for name, value in before.items() if not np.array_equal(value, getattr(env, name))}


def _construct_again(env: Any, kwargs: dict[str, Any]) -> None:
    env.close()
    env.__init__(**kwargs)


def _constant(value: Any) -> property:
    """Return an attribute that ignores what is assigned to it."""
    return property(lambda env: value, lambda env, assigned: None)


@cache
def _read_when_built(cls: type) -> set[str]:
    """Return the attribute names that the constructor reads, itself or through the methods that it calls."""
    names: set[str] = set()
    pending = ["__init__"]
    while pending:
        method = pending.pop()
        for function in filter(inspect.isfunction, (vars(base).get(method) for base in cls.__mro__)):
            steps = dis.get_instructions(inspect.unwrap(function))
            read = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
            pending += read - names
            names |= read
    return names
