"""The bonuses, by name."""

import inspect
import re
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any

from ..common.names import look_up
from .base import NetworkBonus
from .baselines.ama import AMA
from .baselines.deir import DEIR
from .baselines.disagreement import Disagreement
from .baselines.e3b import E3B
from .baselines.etd import ETD
from .baselines.icm import ICM
from .baselines.information_gain import InformationGain
from .baselines.lpm import LPM
from .baselines.ngu import NGU
from .baselines.noveld import NovelD
from .baselines.pseudo_counts import PseudoCounts
from .baselines.re3 import RE3
from .baselines.ride import RIDE
from .baselines.rnd import RND
from .bonus import Bonus
from .cdrm import CDRMBonus
from .combined import Product, Sum
from .epistemic import EstimatorBonus
from .masked import Masked

__all__ = [
    "AMA", "BONUSES", "DEIR", "E3B", "ETD", "ICM", "LPM", "NGU", "RE3", "RIDE", "RND", "CDRMBonus",
    "Disagreement", "EstimatorBonus", "InformationGain", "Masked", "NetworkBonus", "NovelD", "Product",
    "PseudoCounts", "Sum", "make_bonus",
]  # fmt: skip

BONUSES: dict[str, Callable[..., Bonus]] = {
    "cdrm": CDRMBonus,
    "icm": ICM,
    "rnd": RND,
    "disagreement": Disagreement,
    "e3b": E3B,
    "ride": RIDE,
    "ngu": NGU,
    "re3": RE3,
    "pseudo_counts": PseudoCounts,
    "noveld": NovelD,
    "deir": DEIR,
    "etd": ETD,
    "ama": AMA,
    "lpm": LPM,
    "information_gain": InformationGain,
    "estimator": EstimatorBonus,
}

_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAME = r"[A-Za-z_][\w.:-]*"
_TERM = re.compile(rf"\s*(?:({_NUMBER})\s*\*\s*)?({_NAME}(?:\s*\*\s*{_NAME})*)\s*(?:\+(?=.)|\Z)", re.DOTALL)


def make_bonus(
    bonus: str | Bonus, mask: bool | None = None, bonus_kwargs: Mapping[str, Any] | None = None
) -> Bonus:
    """Builds a bonus.

    Args:
        bonus: A key of `BONUSES`, `"module:Class"`, a formula of those such as `"rnd + 0.5 * re3 * e3b"`, or
            an object, which passes through.
        mask: Whether noise is hidden from it. By default only CDRM hides it, from itself.
        bonus_kwargs: The arguments of its constructor. For a formula, those of each part under its name.
    """
    if isinstance(bonus, str):
        bonus = (_formula if re.search("[+*]", bonus) else _single)(bonus.strip(), bonus_kwargs or {}, mask)
    elif not isinstance(bonus, Bonus):
        raise TypeError(f"bonus must be a string or an instance of Bonus, got {bonus!r}")
    elif bonus_kwargs:
        raise ValueError("bonus_kwargs cannot be given with a bonus that is already built")
    if isinstance(bonus, CDRMBonus):
        if mask is not None:
            bonus.mask, bonus.given = mask, [*bonus.given, "mask"]
        return bonus
    return Masked(bonus) if mask and not isinstance(bonus, Masked) else bonus


def _single(name: str, settings: Mapping[str, Any], mask: bool | None) -> Bonus:
    cls = _import(name) if ":" in name else look_up("bonus", name, BONUSES)
    parameters = inspect.signature(cls).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for setting in settings:
            look_up(f"{name} setting", setting, parameters)
    return make_bonus(cls(**settings), mask and None)  # a mask goes in front of the whole, not of each part


def _import(name: str) -> Callable[..., Bonus]:
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot import the bonus {name!r}: {error}") from error
    if not callable(found):
        raise ValueError(f"the bonus {name!r} is not a class")
    return found


def _formula(text: str, settings: Mapping[str, Any], mask: bool | None) -> Bonus:
    matches = list(_TERM.finditer(text))
    if "".join(match[0] for match in matches) != text:
        raise ValueError(f"a formula is a sum of products, such as 'rnd + 0.5 * re3 * e3b'; got {text!r}")
    weights = [float(match[1] or 1) for match in matches]
    terms = [[name.strip() for name in match[2].split("*")] for match in matches]
    for key in settings:
        look_up("part of the formula", key, {name: name for term in terms for name in term})
    parts = [[_single(name, settings.get(name, {}), mask) for name in term] for term in terms]
    products = [Product(*factors) if len(factors) > 1 else factors[0] for factors in parts]
    if weights == [1]:
        return products[0]
    return Sum(*products, weights=weights, standardize=len(products) > 1)
