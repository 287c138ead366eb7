"""What a bonus is: it scores transitions and learns from them. The engine does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Protocol

from ..common.arrays import Array
from ..common.state import Stateful, state_of
from ..common.validation import check_fields
from ..encoding.problem import Problem
from ..transitions import Transitions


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
        uses_pixels: Whether its transitions carry the `detail` of large images.
    """

    world: Any = None
    uses_pixels = False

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
        """The `score`, with any further metrics per row that belong in `info`."""
        return self.score(batch), {}

    def recall(self, history: Transitions) -> None:  # noqa: B027
        """Called when a mask in front of the bonus changes, with the recent past as it now looks.

        A bonus that stores observations replaces them here.
        """


class BuiltInBonus(Bonus, Stateful):
    """One of our bonuses. Its state names its class, which is public."""

    def state_dict(self) -> dict[str, Any]:
        return {"class": type(self).__name__, **super().state_dict()}


@dataclass(eq=False)
class ConfigurableBonus(BuiltInBonus):
    """A bonus whose fields are its settings.

    Loading takes over the saved settings, unless that would override one that was given here.
    """

    def __post_init__(self) -> None:
        check_fields(self)
        self.given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    def setup(self, problem: Problem) -> None:
        self.problem = problem

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"settings": state_of(asdict(self))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        here = state_of(asdict(self))
        differing = {
            name: saved for name in here if (saved := state["settings"].get(name, here[name])) != here[name]
        }
        for name in differing.keys() & self.given:
            raise ValueError(f"it has {name}={differing[name]!r} where this has {here[name]!r}")
        if differing:
            vars(self).update(differing)
            check_fields(self)
            self.setup(self.problem)
        super().load_state_dict(state)
