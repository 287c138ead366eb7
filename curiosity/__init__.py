"""Uncertainty estimators, the bonuses built on them, and the wrappers that pay those bonuses."""

from typing import TYPE_CHECKING, Any

from .bonuses import BONUSES, EstimatorBonus, Masked, NetworkBonus, Product, Sum, make_bonus
from .bonuses.bonus import Bonus, Episodic
from .cdrm import CDRM
from .common.estimator import Estimate, Estimator
from .core.engine import Curiosity
from .core.settings import Settings
from .encoding.problem import Problem
from .estimators import ESTIMATORS
from .transitions import Transitions
from .world_model import WorldModel, WorldModelSettings
from .wrappers.env import CuriosityWrapper
from .wrappers.stack import find_curiosity
from .wrappers.vec_env import VecCuriosity
from .wrappers.vector import VectorCuriosity

if TYPE_CHECKING:
    from .estimators.regressor import CDRMRegressor

__all__ = [
    "BONUSES",
    "CDRM",
    "ESTIMATORS",
    "Bonus",
    "CDRMRegressor",
    "Curiosity",
    "CuriosityWrapper",
    "Episodic",
    "Estimate",
    "Estimator",
    "EstimatorBonus",
    "Masked",
    "NetworkBonus",
    "Problem",
    "Product",
    "Settings",
    "Sum",
    "Transitions",
    "VecCuriosity",
    "VectorCuriosity",
    "WorldModel",
    "WorldModelSettings",
    "find_curiosity",
    "make_bonus",
]


def __getattr__(name: str) -> Any:
    """scikit-learn is slow to import, and no bonus needs it."""
    if name != "CDRMRegressor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimators.regressor import CDRMRegressor

    return CDRMRegressor
