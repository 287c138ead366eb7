"""Looks through a stack of wrappers: for its engine, and for an order that would spoil the bonus."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from itertools import takewhile
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from ..core.engine import Curiosity

_WRAPPERS = {gym.Env: "CuriosityWrapper", gym.vector.VectorEnv: "VectorCuriosity", VecEnv: "VecCuriosity"}
_DRIFTING = gym.wrappers.NormalizeObservation | gym.wrappers.vector.NormalizeObservation


def layers(env: Any) -> Iterator[Any]:
    """`env` and all beneath it in this process, outermost first. Of a vector's envs, only the first."""
    while hasattr(env, "__dict__"):
        yield env
        own = vars(env)  # not getattr, which some wrappers forward
        env = own.get("venv", own.get("env", next(iter(own.get("envs", ())), None)))


def find_curiosity(env: Any) -> Curiosity | None:
    """The engine in any stack of wrappers, or in an SB3 model's env; `None` if this process has none."""
    engines = (vars(layer).get("curiosity") for layer in layers(env))
    return next((engine for engine in engines if isinstance(engine, Curiosity)), None)


def check_beneath(env: Any, interface: type) -> None:
    """Refuses an env that is of another kind than `interface`, or under which the bonus would be lost."""
    wrapper = _WRAPPERS[interface]
    if not isinstance(env, interface):
        right = [name for kind, name in _WRAPPERS.items() if isinstance(env, kind)]
        advice = f"use {right[0]}" if right else "make the env first"
        raise TypeError(f"{wrapper} wraps a {interface.__name__}, got a {type(env).__name__}; {advice}")
    if find_curiosity(env):
        raise ValueError("this env already has a bonus; use one wrapper, and combine the bonuses in it")
    for layer in layers(env):
        if isinstance(layer, VecNormalize):
            raise ValueError(
                "off-policy learners would lose a bonus added outside VecNormalize, and its observations "
                "drift; the right order is VecNormalize(VecCuriosity(venv))"
            )
        if isinstance(layer, _DRIFTING):
            warnings.warn(
                "NormalizeObservation makes old states look new as its statistics drift; "
                f"the right order is NormalizeObservation({wrapper}(env))",
                stacklevel=3,
            )


def check_above(env: Any) -> None:
    """Refuses a stack in which a wrapper outside the bonus gives every small reward the same size."""
    if find_curiosity(env) is None:
        return
    for layer in takewhile(lambda layer: "curiosity" not in vars(layer), layers(env)):
        with suppress(AttributeError):  # it may need an env that has been reset
            if isinstance(layer, gym.RewardWrapper) and copy(layer).reward(1e-3) == copy(layer).reward(2e-3):
                name = type(layer).__name__
                raise ValueError(
                    f"{name} would erase the size of the bonus; use CuriosityWrapper({name}(env))"
                )
