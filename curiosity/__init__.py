"""Uncertainty estimators, the bonuses built on them, and the wrappers that pay those bonuses."""

from .bonus import Bonus, Episodic, Problem
from .bonuses import BONUSES
from .cdrm import CDRM
from .engine import Curiosity
from .estimator import Estimate, Estimator
from .estimators import ESTIMATORS
from .transitions import Transitions
from .vec_env import VecCuriosity

__all__ = [
    "BONUSES",
    "CDRM",
    "ESTIMATORS",
    "Bonus",
    "Curiosity",
    "Episodic",
    "Estimate",
    "Estimator",
    "Problem",
    "Transitions",
    "VecCuriosity",
]
