"""Rooms in which masking a whole feature hides the way to the reward."""

from typing import Any

from numpy.typing import NDArray

from ..checks import check_choice, check_integer
from ..tv import Picture
from .env import RoomEnv
from .floor_plan import DOOR
from .layouts import STUCK_DOOR

FORCE_NOISE = 0.05
WEAKEST_SPIKE = 0.5


class StuckDoorEnv(RoomEnv):
    """A room whose door opens only after many pushes, which the first TV channel alone shows.

    Args:
        sensor: `"gauge"`: the channel shows the share of the pushes made, and each step without a push takes
            one back. `"force"`: the channel's noise is scaled by 0.05, and a push adds a spike that grows
            from 0.5 to 1 as the door loosens. These pushes add up over the episode.
        pushes: The number of pushes that open the door for the rest of the episode.
        **settings: Passed to `RoomEnv`.

    Attributes:
        progress: The number of pushes that count so far.
    """

    def __init__(self, *, sensor: str = "gauge", pushes: int = 12, **settings: Any) -> None:
        check_choice("sensor", sensor, ("gauge", "force"))
        check_integer("pushes", pushes, 1, 10_000)
        super().__init__(**{"text_map": STUCK_DOOR, "tv_noise": "uniform", **settings})
        self.sensor, self.pushes = sensor, pushes
        self.progress = 0
        self._contact = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], dict[str, Any]]:
        """Close the door and put the robot on the start cell."""
        self.progress, self._contact = 0, False
        return super().reset(seed=seed, options=options)

    def _act(self, move: tuple[float, float] | None) -> None:
        before = self._x, self._y
        super()._act(move)
        stuck = self.progress < self.pushes
        self._contact = stuck and self._rows[int(self._y)][int(self._x)] == DOOR
        if self._contact:
            self._x, self._y = before
            self.progress += 1
        elif stuck and self.sensor == "gauge":
            self.progress = max(self.progress - 1, 0)

    def _picture(self) -> Picture:
        picture, share = self.tv.picture.copy(), self.progress / self.pushes
        if self.sensor == "gauge":
            reading = picture[0] + share
        else:
            reading = FORCE_NOISE * picture[0] + self._contact * (WEAKEST_SPIKE + (1 - WEAKEST_SPIKE) * share)
        picture[0] = min(reading, self.tv.high)
        return picture

    def _info(self, at_tv: bool, success: bool) -> dict[str, Any]:
        return {**super()._info(at_tv, success), "contact": self._contact}
