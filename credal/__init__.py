"""Lower and upper expectations and returns over sets of distributions, by branching Metropolis-Hastings."""

from .curve import chain_curve
from .expectation import expectation_bounds, lower_expectation, upper_expectation
from .families import IDM, Beta, Gamma, Normal, Poisson
from .imagined import imagined_return_bounds
from .logged import logged_return_bounds
from .results import Bounds, ConvergenceWarning, Envelope, Lower, Result, Upper
from .returns import lower_return, return_bounds, upper_return
from .sets import CredalSet, Natural, Product
from .settings import Settings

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
