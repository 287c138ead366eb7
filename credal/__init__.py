"""Lower and upper expectations and returns over sets of distributions, by branching Metropolis-Hastings."""

from .returns.imagined import imagined_return_bounds
from .returns.logged import logged_return_bounds
from .returns.real import lower_return, return_bounds, upper_return
from .sampling.curve import chain_curve
from .sampling.expectation import expectation_bounds, lower_expectation, upper_expectation
from .sampling.results import Bounds, ConvergenceWarning, Envelope, Lower, Result, Upper
from .sampling.settings import Settings
from .sets.base import CredalSet, Natural, Product
from .sets.families import IDM, Beta, Gamma, Normal, Poisson

__all__ = [
    "IDM",
    "Beta",
    "Bounds",
    "ConvergenceWarning",
    "CredalSet",
    "Envelope",
    "Gamma",
    "Lower",
    "Natural",
    "Normal",
    "Poisson",
    "Product",
    "Result",
    "Settings",
    "Upper",
    "chain_curve",
    "expectation_bounds",
    "imagined_return_bounds",
    "logged_return_bounds",
    "lower_expectation",
    "lower_return",
    "return_bounds",
    "upper_expectation",
    "upper_return",
]
