"""Lower and upper expected returns from logged episodes alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..sampling.intervals import lower_limit, upper_limit, weighted_mean
from ..sampling.results import Envelope
from ..sets.families import as_range


def logged_return_bounds(returns: ArrayLike, return_range: Sequence[float], s: float = 2) -> Envelope:
    """Bound the next episode's expected return over all Dirichlet-process priors that weigh ``s`` episodes.

    The worst prior puts all its weight on the worst return, so no sampling is needed:
    ``lower = (sum(returns) + s * worst) / (len(returns) + s)``.

    Args:
        returns: One return for each logged episode of the policy. Masked ones are left out.
        return_range: The worst and the best return that the task allows, whether or not they were seen.
        s: The priors' weight.

    Returns:
        Both posterior means, and the hull of all priors' 95% credible intervals (through `lower_limit`).
    """
    worst, best = as_range("return_range", return_range).tolist()
    strength = float(as_range("s", s, above=0)[1])
    logged: np.ma.MaskedArray = np.ma.asarray(returns, dtype=float)
    if logged.ndim != 1 or not len(values := np.asarray(logged.compressed())):
        raise ValueError(f"returns must be a non-empty list of unmasked numbers, got shape {logged.shape}")
    if not (inside := ((worst <= logged) & (logged <= best)).filled(True)).all():
        episode = inside.argmin()
        raise ValueError(f"episode {episode} has the return {logged[episode]}, outside {(worst, best)}")
    lower, upper = (float(values.sum() + strength * end) / (len(values) + strength) for end in (worst, best))
    bootstrap = weighted_mean(values), worst, best, strength
    return Envelope(lower, upper, (lower_limit(*bootstrap), upper_limit(*bootstrap)))
