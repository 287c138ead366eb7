"""The bonuses, by name."""

from collections.abc import Callable
from pkgutil import resolve_name

from ..bonus import Bonus
from .cdrm import CDRMBonus

BONUSES: dict[str, Callable[..., Bonus]] = {"cdrm": CDRMBonus}


def make_bonus(bonus: str | Bonus, mask: bool | None = None) -> Bonus:
    """Builds a bonus from a key of `BONUSES` or from `"module:Class"`; an object passes through."""
    if bonus == "cdrm":
        return CDRMBonus(mask=mask is not False)
    if isinstance(bonus, str):
        return (resolve_name(bonus) if ":" in bonus else BONUSES[bonus])()
    return bonus
