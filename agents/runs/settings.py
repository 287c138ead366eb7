"""Everything that decides a training run, defined once for flags, TOML files and Python."""

import ast
import dataclasses
import inspect
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal, Self

from ...curiosity import BONUSES
from ...curiosity.common.names import look_up
from ...curiosity.core.settings import Settings
from ...envs import TVS, NoisyTV
from ..sb3.algorithms import algorithm_class


@dataclass(frozen=True)
class RunSettings:
    """One training run.

    Attributes:
        env: A Gymnasium id, or `module:Env-v0` to import the module that registers it.
        env_kwargs: Arguments of `gymnasium.make`.
        wrappers: Env wrappers, innermost first, as `module:Class` or `module:Class(key=value)`.
        tv: A kind of TV to add around the wrappers, with `NoisyTV`.
        tv_kwargs: Further arguments of `NoisyTV`.
        success_return: An episode succeeds if its task return reaches this. By default `is_success` in
            the last `info` decides.
        bonus: A key of `BONUSES`, `module:Class`, a formula of those, or `none`.
        curiosity: Further arguments of `VecCuriosity`, such as `weight` or `mask`.
        algorithm: The name that `make_agent` gets.
        algorithm_kwargs: Arguments of the algorithm's constructor.
        policy: Our policy, or the one that SB3 would use.
        normalize_observations: Whether the agent sees its observations through `VecNormalize`.
        callbacks: SB3 callbacks, written like the wrappers.
        n_envs: The number of envs that step together.
        steps: The budget, over all envs. On-policy algorithms finish their last rollout.
        seed: Of the envs, the agent and the bonus.
        stop_when_solved: Whether to stop once 80% of the last 50 episodes succeeded.
        tensorboard: Whether to log to TensorBoard.
        pictures: Whether to keep maps of visits, EU and AU.
        checkpoints: Whether to save the agent and the bonus, during the run and at its end.
        checkpoint_seconds: The time between checkpoints.
    """

    env: str = "curiogym/Room-v0"
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    tv: str | None = None
    tv_kwargs: dict[str, Any] = field(default_factory=dict)
    success_return: float | None = None
    bonus: str = "cdrm"
    curiosity: dict[str, Any] = field(default_factory=dict)
    algorithm: str = "ppo"
    algorithm_kwargs: dict[str, Any] = field(default_factory=dict)
    policy: Literal["tuned", "stock"] = "tuned"
    normalize_observations: bool = False
    callbacks: tuple[str, ...] = ()
    n_envs: int = 16
    steps: int = 100_000
    seed: int = 0
    stop_when_solved: bool = False
    tensorboard: bool = True
    pictures: bool = True
    checkpoints: bool = True
    checkpoint_seconds: float = 60.0

    def __post_init__(self) -> None:
        for setting in dataclasses.fields(self):
            _check_type(setting, getattr(self, setting.name))
        for name, least in ("n_envs", 1), ("steps", 1), ("seed", 0), ("checkpoint_seconds", 0):
            if not getattr(self, name) >= least:
                raise ValueError(f"{name} must be at least {least}, got {getattr(self, name)}")
        if self.bonus != "none" and re.fullmatch(r"[\w-]*", self.bonus):
            look_up("bonus", self.bonus, {"none": None, **BONUSES})
        if self.tv is not None:
            look_up("tv", self.tv, dict.fromkeys(TVS))
        look_up("policy", self.policy, dict.fromkeys(("tuned", "stock")))
        check_keywords(self.algorithm, self.algorithm_kwargs, algorithm_class(self.algorithm), "rescore")
        check_keywords("NoisyTV", self.tv_kwargs, NoisyTV.__init__)
        Settings.of(self.curiosity)
        if "bonus" in self.curiosity:
            raise ValueError("bonus is a setting of its own, not a key of curiosity")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Builds settings from parsed TOML or JSON."""
        return cls().changed(values)

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with these values. Tables are merged, and `curiosity.weight` names one key of a table."""
        merged = dataclasses.asdict(self)
        for path, value in values.items():
            name, *keys = path.split(".")
            for key in reversed(keys):
                value = {key: value}
            value = _merge(look_up("setting", name, merged), value)
            merged[name] = tuple(value) if isinstance(value, list) else value
        return type(self)(**merged)

    def to_json(self) -> str:
        """The settings as text that does not depend on the order of keys."""
        try:
            return json.dumps(dataclasses.asdict(self), sort_keys=True, default=os.fspath)
        except TypeError as error:
            raise ValueError(f"a saved run's settings must be plain values: {error}") from None


def check_keywords(owner: str, given: Mapping[str, Any], function: Any, *others: str) -> None:
    """Raises `ValueError`, with the nearest valid name, for a keyword that `function` does not take."""
    parameters = inspect.signature(function).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in given:
            look_up(f"{owner} argument", name, dict.fromkeys([*parameters, *others]))


def _merge(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merge(old.get(key), value) for key, value in new.items()}


def _check_type(setting: dataclasses.Field, value: Any) -> None:
    kinds: dict[Any, tuple[Any, str]] = {
        int: (int, "a whole number"),
        bool: (bool, "true or false"),
        float: (int | float, "a number"),
        float | None: (int | float | None, "a number"),
        str | None: (str | None, "a string"),
        dict[str, Any]: (dict, "a table"),
        tuple[str, ...]: (tuple | list, "a list of strings"),
    }
    kind, description = kinds.get(setting.type, (str, "a string"))
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"{setting.name} must be {description}, got {value!r}")


def build(call: str, *arguments: Any) -> Any:
    """Calls `module:name` or `module:name(key=value)`, whose values are Python literals."""
    name, bracket, rest = call.partition("(")
    try:
        parsed: Any = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
        literals = [ast.literal_eval(value) for value in parsed.args]
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in parsed.keywords}
    except (SyntaxError, ValueError, AttributeError):
        raise ValueError(f"expected module:Class or module:Class(key=literal), got {call!r}") from None
    return resolve_name(name.strip())(*arguments, *literals, **keywords)
