"""Builds an env with given parameters: constructor arguments, attributes, or fields of a MuJoCo model."""

import inspect
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from .attributes import ADVICE, set_attributes
from .physics import field_names, set_fields


class EnvBuilder:
    """The function from one outcome of the parameters to a new env.

    Args:
        env: A Gymnasium id, or a function that builds an env.
        env_kwargs: Its fixed keyword arguments.
        configure: Takes a new env and the outcome, in place of the constructor.

    Attributes:
        attributes: The parameters that `locate` found to be attributes of the env or its class.
        fields: Those that are fields of its MuJoCo model.
    """

    def __init__(
        self,
        env: Any,
        env_kwargs: Mapping[str, Any] | None = None,
        configure: Callable[..., Any] | None = None,
    ) -> None:
        if not (isinstance(env, str) or callable(env)):
            raise TypeError(f"env must be an id or a function that builds one for each episode, got {env}")
        self.env, self.env_kwargs, self.configure = env, dict(env_kwargs or {}), configure
        # Other processes have not registered the user's envs.
        self._spec = gym.registry.get(env) if isinstance(env, str) else None
        self.attributes: list[str] = []
        self.fields: list[str] = []

    def __call__(self, outcome: Any) -> gym.Env:
        args, kwargs = ((), dict(outcome)) if isinstance(outcome, dict) else ((outcome,), {})
        if self.configure:
            self.configure(env := self._make(), *args, **kwargs)
            return env
        attributes = {name: kwargs.pop(name) for name in self.attributes}
        fields = {name: kwargs.pop(name) for name in self.fields}
        env = self._make(*args, **kwargs)
        if attributes:
            is_class = self.env is type(env.unwrapped)
            set_attributes(env.unwrapped, attributes, self.env_kwargs | kwargs if is_class else None)
        if fields:
            set_fields(env.unwrapped, fields)
        return env

    def _make(self, /, *args: Any, **kwargs: Any) -> gym.Env:
        if isinstance(self.env, str):
            return gym.make(self._spec or self.env, disable_env_checker=True, **self.env_kwargs | kwargs)
        return self.env(*args, **self.env_kwargs | kwargs)

    def locate(self, outcome: dict[str, Any], other: dict[str, Any]) -> None:
        """Find what each name stands for, from two outcomes, and refuse those that cannot be varied."""
        env, arguments = self._make_with_accepted(outcome)
        with env:
            declared, fields = self._declared(type(env.unwrapped)), field_names(env.unwrapped)
            numbers = _numbers(env)
        with self._make(**{name: other[name] for name in arguments}) as env:
            others = _numbers(env)
        for name, value in outcome.items():
            # ``**kwargs`` takes any name, and may ignore it.
            ignored = name in fields or (name in numbers and numbers[name] == others.get(name))
            if name in arguments and (name in declared or not ignored):
                _check_continuous(name, value, declared.get(name), self.env_kwargs.get(name))
            elif name in numbers:
                _check_continuous(name, value, None, numbers[name])
                self.attributes.append(name)
            elif name in fields:
                self.fields.append(name)
            else:
                raise _unknown(name, [*declared, *numbers, *fields])
        self._check_kept(outcome)

    def _make_with_accepted(self, outcome: dict[str, Any]) -> tuple[gym.Env, dict[str, Any]]:
        """Build an env from as many names as it takes. Signatures cannot tell, as many pass keywords on."""
        arguments = dict(outcome)
        while True:
            try:
                return self._make(**arguments), arguments
            except TypeError as error:
                refused = re.search("unexpected keyword argument '(.+?)'", str(error))
                if not refused or refused[1] not in arguments:
                    cause = error.__context__ or error
                    raise ValueError(f"the env cannot be built with {[*arguments]}: {cause}") from error
                del arguments[refused[1]]

    def _declared(self, cls: type) -> dict[str, inspect.Parameter]:
        """Return the parameters that the env's class and the user's function name."""
        makers = [cls] if isinstance(self.env, str) else [cls, self.env]
        found = (each for maker in makers for each in inspect.signature(maker).parameters.values())
        return {each.name: each for each in found if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}

    def _check_kept(self, outcome: dict[str, Any]) -> None:
        with self(outcome) as env:
            env.reset(seed=0)
            for name in self.attributes:
                if not np.array_equal(getattr(env.unwrapped, name), outcome[name]):
                    raise ValueError(f"the env overwrites {name} when it is reset; {ADVICE}")


def _numbers(env: gym.Env) -> dict[str, Any]:
    members = inspect.getmembers_static(env.unwrapped)
    return {name: value for name, value in members if isinstance(value, Real | np.bool_)}


def _check_continuous(name: str, drawn: Any, parameter: inspect.Parameter | None, usual: Any) -> None:
    """Refuse fractions for a switch, which would take them all for true, and for a count or a name."""
    default, annotation = (parameter.default, parameter.annotation) if parameter else (None, None)
    discrete = annotation in (bool, int, int | None, "bool", "int", "int | None")
    discrete |= any(isinstance(each, bool | np.bool_ | str) for each in (usual, default))
    if discrete and isinstance(drawn, float):
        raise ValueError(f"{name} is a switch, a count or a name, but its range or set draws real numbers")


def _unknown(name: str, known: list[str]) -> ValueError:
    known = [each for each in dict.fromkeys(known) if each != name and not each.startswith("_")]
    hint = "".join(f"did you mean {close!r}? " for close in get_close_matches(name, known, n=1, cutoff=0.5))
    return ValueError(f"unknown env parameter {name!r}; {hint}choose from {', '.join(known)}")
