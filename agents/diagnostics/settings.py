"""What `inspect_env` looks at, and the limits behind its findings."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Thresholds:
    """The limits behind the findings. Whether a feature is noise is for the world model's mask to say.

    Attributes:
        poor_prediction: The relative error above which a feature can be undecided. White noise has 0.5.
        uncorrelated: The autocorrelation below which a feature looks like noise, masked or not.
        clock_share: The share of steps on which a clock ticks regularly. On the rest it may wrap round.
        clock_tolerance: The relative difference up to which ticks are equal, as rounding makes them differ.
        region_share: The least share of the noise that a bound must keep, or it would mark only the peak.
        action_share: An action is named from this share of the worst one's squared error, as the model's
            own error is not 0 under the others.
        max_bounds: The most bounds that describe a place; more would fit chance.
        max_coordinates: The most features that are tried as bounds, to save time.
    """

    poor_prediction: float = 0.4
    uncorrelated: float = 0.25
    clock_share: float = 0.9
    clock_tolerance: float = 0.01
    region_share: float = 0.7
    action_share: float = 0.2
    max_bounds: int = 3
    max_coordinates: int = 16


@dataclass(frozen=True, kw_only=True)
class InspectSettings:
    """The keyword arguments of `inspect_env`.

    Attributes:
        minari: Take the target for the id of a local Minari data set.
        trust: Let a run's folder run code: import what its run.json names, and unpickle its files.
        steps: The number of transitions to look at.
        env_kwargs: Arguments of `gymnasium.make`.
        wrappers: Env wrappers, as `module:Class` or `module:Class(key=value)`.
        tv: A kind of TV to add, to see what a finding looks like.
        seed: Of the rollout and the model.
        thresholds: The limits behind the findings.
    """

    minari: bool = False
    trust: bool = False
    steps: int = 32_768
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()
    tv: str | None = None
    seed: int = 0
    thresholds: Thresholds = field(default_factory=Thresholds)
