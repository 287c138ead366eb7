"""Varies the parameters of a run's env, for lower and upper returns."""

import dis
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from ...curiosity.common.names import look_up
from .settings import RunSettings
from .tasks import make_env


def env_maker(settings: RunSettings, ranges: Mapping[str, Any]) -> Callable[..., gym.Env]:
    """Checks the ranges, and returns the function from their values to an env.

    A name is an argument of the env's constructor if there is one, and otherwise a numeric attribute.
    """
    with make_env(settings) as env:
        parameters = inspect.signature(type(env.unwrapped)).parameters
        numbers = {
            name: value
            for name, value in inspect.getmembers_static(env.unwrapped)
            if isinstance(value, Real | np.bool_) and name not in parameters
        }
        for name, ends in ranges.items():
            if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
                look_up("env parameter", name, {**parameters, **numbers})
            if not (isinstance(ends, list | tuple) and [isinstance(end, Real) for end in ends] == [True] * 2):
                raise ValueError(f"give a range as {name}=LOW,HIGH, got {ends!r}")
            _check_continuous(name, parameters.get(name), (settings.env_kwargs | numbers).get(name))
            if name in numbers:
                _check_attribute(env, name, sum(ends) / 2)
    return partial(_varied_env, settings, ranges.keys() & numbers)


def _varied_env(settings: RunSettings, attributes: set[str], /, **values: float) -> gym.Env:
    env = make_env(settings, **{name: value for name, value in values.items() if name not in attributes})
    for name in attributes:
        setattr(env.unwrapped, name, values[name])
    return env


def _check_continuous(name: str, parameter: inspect.Parameter | None, value: Any) -> None:
    """A range draws fractions, which a switch would take for true, and a count or a name not at all."""
    default, annotation = (parameter.default, parameter.annotation) if parameter else (None, None)
    discrete = annotation in (bool, int, int | None, "bool", "int", "int | None")
    if discrete or any(isinstance(each, bool | np.bool_ | str) for each in (value, default)):
        raise ValueError(f"{name} is a switch, a count or a name, but a range needs a real number")


def _check_attribute(env: gym.Env, name: str, value: float) -> None:
    advice = "make it a constructor argument, or call credal.return_bounds with configure="
    constructors = (vars(base).get("__init__") for base in type(env.unwrapped).__mro__)
    for constructor in filter(inspect.isfunction, constructors):
        if any(
            (step.opname, step.argval) == ("LOAD_ATTR", name) for step in dis.get_instructions(constructor)
        ):
            raise ValueError(
                f"the env derives other values from {name} when built, and they would go stale; {advice}"
            )
    setattr(env.unwrapped, name, value)
    env.reset(seed=0)
    if getattr(env.unwrapped, name) != value:
        raise ValueError(f"the env overwrites {name} when it is reset; {advice}")
