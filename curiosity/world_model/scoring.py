"""The EU, AU and surprise of transitions, in one compiled call.

Between an agent's steps caches are cold, and each call costs more than its work.
"""

from typing import NamedTuple

import numpy as np

from ..cdrm import cells
from ..cdrm.density import embed
from ..cdrm.summary import moments
from ..cdrm.uncertainty import from_evidence
from ..common.arrays import Array
from ..common.compiled import jit
from ..transitions import side_by_side


class Scores(NamedTuple):
    """Three figures for each transition.

    Attributes:
        epistemic: EU, from the density at the state reached and the network's confidence.
        aleatoric: The root mean square of AU over the features.
        surprise: From 0 to 1, how far more happened than the model foresaw and its AU allows.
    """

    epistemic: Array
    aleatoric: Array
    surprise: Array


@jit(fastmath=True, error_model="numpy")
def score(
    obs: Array,
    action: Array,
    next_obs: Array,
    reached: Array,
    summary: tuple,
    metric: tuple,
    stores: cells.Stores,
    kernel: tuple[float, float],
    output_weights: Array,
    changes: Array,
    min_changes: int,
    surprise_scale: float,
) -> tuple[Array, Array, Array]:
    """The fields of `Scores`. The density is taken at `reached`."""
    expected, aleatoric, peak = moments(side_by_side(obs, action), None, *summary)
    count = cells.count(embed(side_by_side(reached, action), *metric), *stores, *kernel)
    (n, size), (low, high, _), (_, scale, network) = obs.shape, metric, summary
    scale, min_width, share = scale[-size:], network[-2], output_weights.max()
    overall, surprise = np.empty(n), np.empty(n)
    for row in range(n):
        variance = error = 0.0
        for d in range(size):
            value, square = next_obs[row, d], aleatoric[row, d] ** 2
            change = value - obs[row, d]
            # A bump into a wall is no event, and nor is what a masked feature does within its noise's band.
            event = (abs(change) > abs(expected[row, d])) & ((value < low[d]) | (value > high[d]))
            squared_error = (change - expected[row, d]) ** 2 / (square + (min_width * scale[d]) ** 2)
            error += squared_error * (event & (changes[d] > min_changes))
            variance += square
        overall[row] = np.sqrt(variance / size)
        surprise[row] = 1 - 1 / (1 + (share * error / surprise_scale) ** 2)
    return from_evidence(count, peak, output_weights, 0.0), overall, surprise
