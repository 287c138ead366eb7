"""The benchmark's tasks, and the wrappers that make them."""

from dataclasses import replace
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym

from ...agents import RunSettings


class SparseReward(gym.Wrapper):
    """Pays 1 for ending the episode before its time is up, and nothing else."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(terminated), terminated, truncated, info


class ScaledReward(gym.RewardWrapper):
    def __init__(self, env: gym.Env, scale: float) -> None:
        super().__init__(env)
        self.scale = scale

    def reward(self, reward: SupportsFloat) -> float:
        return self.scale * float(reward)


class Suite(NamedTuple):
    """Named tasks, and the metrics that judge them."""

    tasks: dict[str, RunSettings]
    metrics: tuple[str, ...]


def _run(env: str, steps: int, **settings: Any) -> RunSettings:
    return RunSettings(env, steps=steps, tensorboard=False, pictures=False, checkpoints=False, **settings)


def _maze(**env_kwargs: Any) -> RunSettings:
    return _run("curiogym/Maze-v0", 150_000, env_kwargs=env_kwargs)


def _with_tvs(name: str, run: RunSettings, **tv_kwargs: Any) -> dict[str, RunSettings]:
    run = replace(run, stop_when_solved=True)
    noisy = {f"{name}, {tv}": replace(run, tv=tv, tv_kwargs=tv_kwargs) for tv in ("remote", "static")}
    return {name: run} | noisy


# The door lies in a pocket that opens away from the start, so an agent that merely drifts misses it.
_ROOM_MAP = """
#########################
#TTTTT..................#
#TTTTT.S................#
#TTTTT..................#
#TTTTT..................#
#TTTTT..................#
#.......................#
#.......................#
#.......................#
#.......................#
#.......................#
#.......................#
#.......................#
#..........##########...#
#..........#HHHHHD..#...#
#..........#HHHHH#..#...#
#..........#HHHHH#..#...#
#..........#HHHHH#..#...#
#..........#######..#...#
#.......................#
#.......................#
#.......................#
#.......................#
#.......................#
#########################
"""
ROOM = _run("curiogym/Room-v0", 150_000, env_kwargs={"text_map": _ROOM_MAP, "tv_channels": 24})
_SPARSE_CAR = _run("MountainCar-v0", 100_000, wrappers=(f"{__name__}:SparseReward",), success_return=1.0)
_SAC_CAR = _run(
    "MountainCarContinuous-v0",
    33_000,
    algorithm="sac",
    algorithm_kwargs={"policy_kwargs": {"net_arch": [64, 64]}},
    n_envs=1,
    success_return=50.0,  # only the flag pays, with 100
)
_MINIGRID_TV = {"idle_action": 6, "brightest": 10}
_COVERAGE = "coverage", "at_tv_late", "masked"
_SOLVING = "steps_to_solve", "masked"

# No default was chosen with an eye on these.
_HELD_OUT = {
    "new maze": _maze(maze_seed=11, tv="flash", actions="continuous"),
    "slippery maze": _maze(maze_seed=12, tv="two-mode", slip=0.2),
    "new pixel maze": replace(_maze(maze_seed=13, rooms=3, tv="static", observation="pixels"), steps=40_000),
    "sparse Acrobot": replace(_SPARSE_CAR, env="Acrobot-v1", tv="remote", stop_when_solved=True),
    "KeyCorridor": _run(
        "MiniGrid-KeyCorridorS3R2-v0", 200_000, tv="remote", tv_kwargs=_MINIGRID_TV, stop_when_solved=True
    ),
    "dense Acrobot": _run("Acrobot-v1", 60_000),
}

SUITES = {
    "room": Suite({"Room": ROOM}, ("success_rate", "steps_to_solve", "at_tv_late")),
    "example": Suite(
        {"MountainCar": _run("MountainCar-v0", 100_000, success_return=-199.0)},
        ("success_rate", "task_return", "steps_to_solve"),
    ),
    "maze": Suite({tv: _maze(tv=tv) for tv in ("none", "region", "remote", "static")}, _COVERAGE),
    "hard-maze": Suite(
        {
            "learnable TV": _maze(tv="learnable"),
            "drift": _maze(tv="drift"),
            "sticky actions": _maze(tv="none", sticky=0.25),
            "rotated static": _maze(tv="static", rotate=True),
        },
        ("coverage", "masked"),
    ),
    "hard-rooms": Suite(
        {
            name: _run(f"curiogym/{name}-v0", 150_000, stop_when_solved=True)
            for name in ("NoisyCorridor", "Gauge", "Contact")
        },
        _SOLVING,
    ),
    "pixels": Suite({"pixel maze": replace(_maze(rooms=3, observation="pixels"), steps=40_000)}, _COVERAGE),
    "car": Suite(_with_tvs("sparse MountainCar", _SPARSE_CAR), _SOLVING),
    "sac-car": Suite(_with_tvs("MountainCarContinuous", _SAC_CAR), _SOLVING),
    "door-key": Suite(
        _with_tvs("DoorKey-8x8", _run("MiniGrid-DoorKey-8x8-v0", 180_000), **_MINIGRID_TV), _SOLVING
    ),
    "multi-room": Suite(
        _with_tvs("MultiRoom-N6", _run("MiniGrid-MultiRoom-N6-v0", 400_000), **_MINIGRID_TV), _SOLVING
    ),
    "dense": Suite(
        {
            f"{env} x {scale}": _run(f"{env}-v1", steps, wrappers=(f"{__name__}:ScaledReward({scale})",))
            for env, steps in (("CartPole", 60_000), ("Pendulum", 150_000))
            for scale in (0.01, 1, 100)
        },
        ("task_return",),
    ),
    "held-out": Suite(_HELD_OUT, ("coverage", "steps_to_solve", "task_return", "masked")),
}
