"""Uncertainty estimators, the bonuses built on them, and the wrappers that pay those bonuses."""

from .bonus import Bonus, Episodic, Problem
from .bonuses import BONUSES, EstimatorBonus, Masked, NetworkBonus, Product, Sum, make_bonus
from .cdrm import CDRM
from .engine import Curiosity
from .env import CuriosityWrapper
from .estimator import Estimate, Estimator
from .estimators import ESTIMATORS
from .settings import Settings
from .stack import find_curiosity
from .transitions import Transitions
from .vec_env import VecCuriosity
from .vector import VectorCuriosity

__all__ = [
    "BONUSES",
    "CDRM",
    "ESTIMATORS",
    "Bonus",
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
    "find_curiosity",
    "make_bonus",
]
