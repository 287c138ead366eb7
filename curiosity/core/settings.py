"""The keyword arguments of every wrapper, checked, and converted from the forms that YAML gives."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import torch

from ..bonuses.bonus import Bonus
from ..common.names import look_up
from ..encoding.features import Selector


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of every wrapper.

    Attributes:
        bonus: A key of `BONUSES`, `"module:Class"`, a formula of those, a `Bonus`, or a maker of one.
        bonus_kwargs: For the bonus's constructor.
        weight: Of the normalised bonus: a number, or a function of the env steps so far. By default it
            follows the task reward's scale.
        decay_steps: Env steps over which the weight falls linearly to 0.
        task_weight: Of the task reward; 0 is pure exploration.
        normalize: Whether to centre and scale the bonus.
        mask: Whether to hide noisy features from the bonus. By default only CDRM does.
        features: What the bonus sees, by Dict key, name or index. By default all but `desired_goal`.
        ignore: What it does not see.
        never_mask: Features that are never treated as noise.
        update_every: Env steps between updates of the bonus.
        warmup: Env steps before the bonus is paid.
        frozen: Whether to start without learning, as for evaluation.
        seed: Of the bonus's private generators. By default the seed that the env is given.
        device: Where its networks learn.
    """

    bonus: str | Bonus | Callable[..., Bonus] = "cdrm"
    bonus_kwargs: Mapping[str, Any] = field(default_factory=dict)
    weight: float | Callable[[int], float] | None = None
    decay_steps: int | None = None
    task_weight: float = 1.0
    normalize: bool = True
    mask: bool | None = None
    features: Sequence[Selector] | None = None
    ignore: Sequence[Selector] = ()
    never_mask: Sequence[Selector] = ()
    update_every: int = 256
    warmup: int = 256
    frozen: bool = False
    seed: int | None = None
    device: str = "cpu"

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Settings from keyword arguments, where `None` means the default."""
        for name in given:
            look_up("setting", name, {setting.name: setting for setting in fields(cls)})
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for name, (convert, expected) in _RULES.items():
            if (value := getattr(self, name)) is not None:
                try:
                    object.__setattr__(self, name, convert(value))
                except (TypeError, ValueError, RuntimeError) as error:
                    raise ValueError(f"{name} must be {expected}, got {value!r}") from error


def _require(holds: bool, value: Any) -> Any:
    if not holds:
        raise ValueError(value)
    return value


def _number(value: Any) -> float:
    return _require(not isinstance(value, bool) and 0 <= float(value) < math.inf, float(value))


def _whole(value: Any, least: int = 0) -> int:
    number = _number(value)
    exact = value if isinstance(value, int | np.integer) else number
    return int(_require(number.is_integer() and number >= least, exact))


def _flag(value: Any) -> bool:
    return bool(_require(isinstance(value, bool | np.bool_), value))


def _selectors(value: Any) -> tuple[Selector, ...]:
    items = [value] if isinstance(value, str | int | np.integer) else list(value)
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    return _require(all(type(item) in (str, int) for item in items), tuple(items))


def _keywords(value: Mapping[str, Any]) -> dict[str, Any]:
    """YAML reads `1e-3` as text."""
    return {
        key: float(item) if isinstance(item, str) and re.fullmatch(r"-?\d+\.?\d*[eE][-+]?\d+", item) else item
        for key, item in dict(value).items()
    }


def _device(value: Any) -> str:
    if value == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(value)
    return _require(device.type != "cuda" or torch.cuda.is_available(), str(device))


_RULES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "bonus": (
        lambda value: _require(isinstance(value, str | Bonus) or callable(value), value),
        'a name, "module:Class" or a Bonus',
    ),
    "bonus_kwargs": (_keywords, "a dict"),
    "weight": (
        lambda value: value if callable(value) else _number(value),
        "a finite number from 0, or a function of the env steps",
    ),
    "task_weight": (_number, "a finite number from 0"),
    "device": (_device, 'a torch device of this machine, or "auto"'),
    **dict.fromkeys(("decay_steps", "update_every"), (lambda value: _whole(value, 1), "an integer from 1")),
    **dict.fromkeys(("warmup", "seed"), (_whole, "an integer from 0")),
    **dict.fromkeys(("normalize", "mask", "frozen"), (_flag, "True or False")),
    **dict.fromkeys(("features", "ignore", "never_mask"), (_selectors, "a list of keys, names or indices")),
}
