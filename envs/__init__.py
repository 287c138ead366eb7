"""Environments with noisy TVs and ground truth. Importing this package registers the `curiogym/` ids."""

from gymnasium import register

from .floor_plan import FloorPlan
from .noisy_tv import NoisyTV
from .room import RoomEnv
from .tv import TVS

__all__ = ["TVS", "FloorPlan", "NoisyTV", "RoomEnv"]

register("curiogym/Room-v0", f"{__name__}:RoomEnv", max_episode_steps=200)
register(
    "curiogym/Maze-v0",
    f"{__name__}:RoomEnv",
    max_episode_steps=300,
    kwargs={"rooms": 5, "tv_channels": 8, "tv_noise": "uniform"},
)
