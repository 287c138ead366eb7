"""Calls the user's function: in batches, on several processes, counted and checked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ..sets.base import CredalSet
from .settings import Settings


class Evaluator:
    """A function of points, made from the user's function of outcomes.

    Attributes:
        count: Evaluations so far.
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
        self.count = 0
        self._least, self._greatest, self._binary = np.inf, -np.inf, True

    @property
    def span(self) -> tuple[float, float]:
        """The least and greatest value seen. Zeros and ones stand for an event, which can go either way."""
        return (0.0, 1.0) if self._binary else (self._least, self._greatest)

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
        values = np.asarray(result, dtype=float)
        if values.shape != (len(points),):
            raise ValueError(f"f must return one number per outcome, {len(points)}, got shape {values.shape}")
        if not (finite := np.isfinite(values)).all():
            where = self._credal_set.outcomes(points[[finite.argmin()]])
            raise ValueError(f"got the non-finite value {values[finite.argmin()]} at the outcome {where}")
        self.count += len(values)
        self._least, self._greatest = min(self._least, values.min()), max(self._greatest, values.max())
        self._binary &= bool(((values == 0) | (values == 1)).all())
        self._advance(len(values))
        return values
