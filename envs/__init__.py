"""Environments with noisy TVs and ground truth. Importing this package registers the `curiogym/` ids."""

from gymnasium import register

from .background import MovingBackground
from .deep_sea import DeepSeaEnv
from .noisy_tv import NoisyTV
from .room.env import RoomEnv
from .room.floor_plan import FloorPlan
from .room.layouts import NOISY_CORRIDOR
from .room.stuck_door import StuckDoorEnv
from .tv import TVS

__all__ = ["TVS", "DeepSeaEnv", "FloorPlan", "MovingBackground", "NoisyTV", "RoomEnv", "StuckDoorEnv"]


def _register(name: str, env: type[RoomEnv], steps: int, **settings: object) -> None:
    register(f"curiogym/{name}", f"{__name__}:{env.__name__}", max_episode_steps=steps, kwargs=settings)


_register("Room-v0", RoomEnv, 200)
_register("Maze-v0", RoomEnv, 300, rooms=5, maze_seed=4, tv_channels=8, tv_noise="uniform")
_register("NoisyCorridor-v0", RoomEnv, 200, text_map=NOISY_CORRIDOR, tv_channels=8, tv_noise="uniform")
_register("Gauge-v0", StuckDoorEnv, 200, sensor="gauge", tv="region")
_register("Contact-v0", StuckDoorEnv, 200, sensor="force", tv="static")
register("curiogym/DeepSea-v0", f"{__name__}:DeepSeaEnv")
