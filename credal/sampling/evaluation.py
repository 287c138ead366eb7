"""Calls the user's function: in batches, on several processes, counted and checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ..sets.base import CredalSet, as_floats
from .settings import Settings

ROUNDING = 1e-6  # a sum of float32 rewards may overshoot its range by this share


class Evaluator:
    """A function of points, made from the user's function of outcomes.

    Attributes:
        count: Evaluations so far.
        seen: The least and the greatest of their values.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        credal_set: CredalSet,
        settings: Settings,
        advance: Callable[[int], None] = lambda evaluations: None,
    ) -> None:
        self._f, self._credal_set, self._settings, self._advance = f, credal_set, settings, advance
        self._rng = np.random.default_rng(settings.seed).spawn(1)[0]  # independent of the points' generator
        self.count, self.seen = 0, (np.inf, -np.inf)

    def seeds(self, n: int) -> np.ndarray:
        """Return seeds for ``n`` evaluations."""
        return self._rng.integers(2**31, size=n)

    def __call__(self, points: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
        settings, n = self._settings, len(points)
        seeds = self.seeds(n) if seeds is None else seeds
        size = settings.batch_size or -(-n // settings.processes)
        batches = [slice(first, first + size) for first in range(0, n, size)]
        calls = (
            (self._credal_set.outcomes(points[b].copy()), seeds[b])[: 1 + settings.seeded] for b in batches
        )
        if min(settings.processes, len(batches)) > 1:
            results = Parallel(settings.processes, return_as="generator")(delayed(self._f)(*c) for c in calls)
        else:
            results = (self._f(*call) for call in calls)
        return np.concatenate([self._checked(r, points[b]) for r, b in zip(results, batches, strict=True)])

    def _checked(self, result: Any, points: np.ndarray) -> np.ndarray:
        values = as_floats(result)
        if values.shape != (len(points),):
            raise ValueError(f"f must return one number per outcome, {len(points)}, got shape {values.shape}")
        self._require(np.isfinite(values), "got the masked or non-finite value", values, points)
        if ends := self._settings.return_range:
            rounding = ROUNDING * max((abs(end) for end in ends if np.isfinite(end)), default=0)
            inside = np.abs(values - values.clip(*ends)) <= min(rounding, 1e-3 * (ends[1] - ends[0]))
            self._require(inside, f"return_range={ends} leaves out the value", values, points)
            values = values.clip(*ends)
        self.count += len(values)
        self.seen = min(self.seen[0], values.min()), max(self.seen[1], values.max())
        self._advance(len(values))
        return values

    def _require(self, good: np.ndarray, fault: str, values: np.ndarray, points: np.ndarray) -> None:
        if not good.all():
            where = self._credal_set.outcomes(points[[good.argmin()]])
            raise ValueError(f"{fault} {values[good.argmin()]} at the outcome {where}")
