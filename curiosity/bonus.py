"""What a bonus is: it scores transitions and learns from them. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from .spaces import Features
from .transitions import Array, Transitions


@dataclass(frozen=True)
class Problem:
    """What a bonus is told before the first step.

    Attributes:
        observations: The encoding of observations.
        actions: The encoding of actions.
        protected: Observation features that must never be masked, as booleans.
        rng: The only source of randomness that the bonus may use.
        device: Where its networks live.
    """

    observations: Features
    actions: Features
    protected: Array
    rng: np.random.Generator
    device: torch.device

    @property
    def obs_size(self) -> int:
        return len(self.observations.names)

    @property
    def action_size(self) -> int:
        return len(self.actions.names)


class Episodic(Protocol):
    """The part of a bonus that depends on each env's current episode."""

    def visit(self, batch: Transitions) -> Array:
        """Returns a factor for each row, `(n,)`, then remembers the rows. No env occurs twice."""

    def clear(self, envs: Array) -> None:
        """Forgets the episodes of these envs."""


class Bonus(ABC):
    """An intrinsic reward: a lifelong `score`, times the factor of an optional episodic memory.

    Every array, number, network, optimiser and generator among its attributes goes into checkpoints.

    Attributes:
        world: The bonus's `WorldModel`, or None if it has none.
    """

    world: Any = None

    @abstractmethod
    def setup(self, problem: Problem) -> None:
        """Builds fresh networks and memories. Called again if the env is seeded before the first step."""

    @abstractmethod
    def score(self, batch: Transitions) -> Array:
        """The lifelong part, `(n,)`. It changes no state, so that a replay buffer can ask again."""

    @abstractmethod
    def update(self, batch: Transitions) -> Mapping[str, float]:
        """Learns from the transitions since the last update. Returns losses to log."""

    def episodic(self, n_envs: int) -> Episodic | None:
        """A new episodic memory, if the bonus has one."""
        return None

    def assess(self, batch: Transitions) -> tuple[Array, dict[str, Array]]:
        """The `score`, with any further figures per row that belong in `info`."""
        return self.score(batch), {}

    def recall(self, history: Transitions) -> None:  # noqa: B027
        """Called when a mask in front of the bonus changes, with the recent past as it now looks.

        A bonus that stores observations replaces them here.
        """
