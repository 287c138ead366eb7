"""CDRM's rivals, behind the same interface. `ESTIMATORS[name](seed=0)` makes any of them, or CDRM."""

from ..cdrm import CDRM
from ..common.estimator import Estimator
from .committees import BayesianNetwork, DeepEnsemble, MCDropout
from .diffusion import DPS, HyperDM
from .gaussian_process import GaussianProcess
from .local import Bins, NearestNeighbours
from .single import EvidentialRegression, MixtureDensityNetwork

ESTIMATORS: dict[str, type[Estimator]] = {
    "cdrm": CDRM,
    "gp": GaussianProcess,
    "dropout": MCDropout,
    "ensemble": DeepEnsemble,
    "evidential": EvidentialRegression,
    "bnn": BayesianNetwork,
    "bins": Bins,
    "dps": DPS,
    "hyperdm": HyperDM,
    "mdn": MixtureDensityNetwork,
    "knn": NearestNeighbours,
}

__all__ = [
    "DPS",
    "ESTIMATORS",
    "BayesianNetwork",
    "Bins",
    "DeepEnsemble",
    "EvidentialRegression",
    "GaussianProcess",
    "HyperDM",
    "MCDropout",
    "MixtureDensityNetwork",
    "NearestNeighbours",
]
