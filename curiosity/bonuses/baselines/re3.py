"""RE3: Seo et al. (2021), State entropy maximization with random encoders."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.arrays import Array
from ...common.compiled import jit
from ...common.moments import Moments
from ...common.state import state_of
from ...common.validation import Count
from ...transitions import Transitions
from ..base import WindowBonus
from ..episodic.neighbours import nearest

CHUNK = 512
"""The most rows that are embedded at once. A whole window of images would not fit the CPU's caches."""


@jit()
def _kth_distance(points: Array, columns: Array, size: int, k: int) -> Array:
    distances = np.zeros(len(points))
    for row in range(len(points) if size else 0):
        distances[row] = np.sqrt(nearest(points[row], columns, size, k)[-1])
    return distances


@dataclass(eq=False, kw_only=True)
class RE3(WindowBonus):
    """log(1 + the distance from s' to its k-th nearest stored observation), under a frozen random encoder.

    Args:
        k: Which neighbour. While fewer are stored, it is the farthest.
    """

    state_keys = ("encoder", "scale")
    uses_pixels = True

    memory: Count = 8192
    k: Count = 5

    def build(self) -> None:
        self.encoder = self.new_encoder()
        self.columns = np.zeros((self.latent, self.memory), np.float32)
        self.scale = Moments(self.problem.obs_size)  # the statistics that `columns` was made with

    def embed(self, obs: Array) -> Array:
        return self.encoder.infer(self.standardize(obs, self.scale))

    def score(self, batch: Transitions) -> Array:
        return np.log1p(_kth_distance(self.embed(batch.after), self.columns, len(self.window), self.k))

    def remember(self, batch: Transitions) -> Array:
        rows = super().remember(batch)
        if self.observations.count - self.scale.count >= min(self.scale.count / 4, self.memory):
            self.scale = deepcopy(self.observations)
            rows = np.arange(len(self.window))
        for chunk in np.array_split(rows, len(rows) // CHUNK + 1):
            self.columns[:, chunk] = self.embed(self.window[chunk].after).T
        return rows

    def update(self, batch: Transitions) -> Mapping[str, float]:
        self.take_in(batch)
        return {}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"columns": state_of(self.columns[:, : len(self.window)])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.columns[:, : len(self.window)] = state["columns"].numpy()[:, : len(self.window)]
