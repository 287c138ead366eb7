"""Sums and products of bonuses."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..common.arrays import Array
from ..common.moments import Moments
from ..common.state import Stateful
from ..encoding.problem import Problem
from ..transitions import Transitions
from .bonus import Bonus, BuiltInBonus, Episodic

HORIZON = 4096


class Combined(BuiltInBonus):
    """Several bonuses that learn side by side. Each one's losses are logged under its position."""

    state_keys = ("parts",)

    def __init__(self, *parts: Bonus) -> None:
        if not parts or not all(isinstance(part, Bonus) for part in parts):
            raise TypeError(f"{type(self).__name__} takes one or more Bonus objects, got {parts!r}")
        if len(set(map(id, parts))) < len(parts):
            raise ValueError(f"{type(self).__name__} was given the same object twice")
        self.parts, self.uses_pixels = parts, any(part.uses_pixels for part in parts)

    def setup(self, problem: Problem) -> None:
        for part in self.parts:
            part.setup(problem)
        self.has_episodes = any(part.episodic(1) is not None for part in self.parts)

    @property
    def world(self) -> Any:
        return next((part.world for part in self.parts if part.world is not None), None)

    def assess_parts(self, batch: Transitions) -> tuple[list[Array], dict[str, Array]]:
        scores, metrics = zip(*(part.assess(batch) for part in self.parts), strict=True)
        return list(scores), {name: values for own in reversed(metrics) for name, values in own.items()}

    def score(self, batch: Transitions) -> Array:
        return self.assess(batch)[0]

    def update(self, batch: Transitions) -> Mapping[str, float]:
        losses = [part.update(batch) for part in self.parts]
        return {f"{i}_{name}": loss for i, own in enumerate(losses) for name, loss in own.items()}

    def recall(self, history: Transitions) -> None:
        for part in self.parts:
            part.recall(history)


class Memories(Stateful):
    """The parts' episodic memories. Their factors multiply."""

    state_keys = ("memories",)

    def __init__(self, parts: Sequence[Bonus], n_envs: int) -> None:
        self.memories = [part.episodic(n_envs) for part in parts]

    def factors(self, batch: Transitions) -> list[Array]:
        return [np.ones(len(batch)) if memory is None else memory.visit(batch) for memory in self.memories]

    def visit(self, batch: Transitions) -> Array:
        return np.prod(self.factors(batch), axis=0)

    def clear(self, envs: Array) -> None:
        for memory in self.memories:
            if memory is not None:
                memory.clear(envs)


class Product(Combined):
    """The product of the parts' raw bonuses."""

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        scores, metrics = self.assess_parts(batch)
        return np.prod(scores, axis=0, dtype=np.float64), metrics

    def episodic(self, n_envs: int) -> Episodic | None:
        return Memories(self.parts, n_envs) if self.has_episodes else None


class Sum(Combined):
    """The weighted sum of the parts' bonuses.

    With an episodic part, a sum is not a lifelong score times a factor. It then counts as episodic in whole,
    so a replay buffer keeps it as it was paid.

    Args:
        *parts: The bonuses.
        weights: One for each part; 1 by default.
        standardize: Whether each part is first centred and scaled by its recent statistics. Raw bonuses
            differ by orders of magnitude, so that one would drown the others.
    """

    state_keys = ("moments",)

    def __init__(
        self, *parts: Bonus, weights: Sequence[float] | None = None, standardize: bool = True
    ) -> None:
        super().__init__(*parts)
        self.weights = np.ones(len(parts)) if weights is None else np.array(weights, np.float64)
        if self.weights.shape != (len(parts),) or not math.isfinite(self.weights.sum()):
            raise ValueError(f"weights must be {len(parts)} finite numbers, got {weights!r}")
        self.standardize = standardize
        self.moments = Moments(len(parts), HORIZON)

    def scores(self, batch: Transitions) -> Array:
        return np.column_stack([part.score(batch) for part in self.parts])

    def total(self, bonuses: Array, moments: Moments) -> Array:
        return (moments.standardize(bonuses) if self.standardize else bonuses) @ self.weights

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        scores, metrics = self.assess_parts(batch)
        if self.has_episodes:
            return np.ones(len(batch)), metrics
        return self.total(np.column_stack(scores), self.moments), metrics

    def update(self, batch: Transitions) -> Mapping[str, float]:
        losses = super().update(batch)
        if self.standardize and not self.has_episodes:
            self.moments.update(self.scores(batch))
        return losses

    def episodic(self, n_envs: int) -> Episodic | None:
        return SumOfEpisodes(self, n_envs) if self.has_episodes else None


class SumOfEpisodes(Memories):
    """Pays a whole `Sum` that has an episodic part."""

    state_keys = ("moments",)

    def __init__(self, owner: Sum, n_envs: int) -> None:
        super().__init__(owner.parts, n_envs)
        self.scores, self.total = owner.scores, owner.total
        self.moments = Moments(len(owner.parts), HORIZON)

    def visit(self, batch: Transitions) -> Array:
        bonuses = self.scores(batch) * np.column_stack(self.factors(batch))
        self.moments.update(bonuses)
        return self.total(bonuses, self.moments)
