"""Registers `curiogym/FetchReach-v4`: that of gymnasium-robotics 1.4.2, made to run on MuJoCo 4.2.

Its helpers assert a joint's type by a comparison that MuJoCo's enums no longer pass. Only those are replaced.
"""

from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium_robotics.envs.fetch.reach import MujocoFetchReachEnv
from gymnasium_robotics.utils import mujoco_utils


def _set_joint_qpos(model: Any, data: Any, name: str, value: Any) -> None:
    data.joint(name).qpos = value


def _robot_get_obs(model: Any, data: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    joints = [data.joint(name) for name in names if name.startswith("robot")]
    return np.concatenate([joint.qpos for joint in joints]), np.concatenate([joint.qvel for joint in joints])


class FetchReachEnv(MujocoFetchReachEnv):
    """The same task, dynamics and observations."""

    def _initialize_simulation(self) -> None:
        replaced = {"set_joint_qpos": _set_joint_qpos, "robot_get_obs": _robot_get_obs}
        self._utils = SimpleNamespace(**vars(mujoco_utils) | replaced)
        super()._initialize_simulation()


gym.register("curiogym/FetchReach-v4", f"{__name__}:FetchReachEnv", max_episode_steps=50)
