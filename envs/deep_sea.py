"""Deep Sea, the test of deep exploration in bsuite (Osband et al., 2020)."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .checks import check_integer

MAX_SIZE = 1000
TOTAL_MOVE_COST = 0.01


class DeepSeaEnv(gym.Env[NDArray[np.float32], Any]):
    """A diver starts at the top left of a square grid, and sinks one row a step, to the left or the right.

    A move to the right costs `0.01 / size`, and from the last column also pays 1. So just one of the
    `2 ** size` action sequences returns 0.99, and the next best is to keep left, for 0. The observation is
    the diver's cell, one-hot, and all 0 once the episode has ended, after `size` steps.

    Args:
        size: The number of rows and of columns.
        mapping_seed: Decides which of the two actions moves right in each cell. No reset changes that.

    Attributes:
        right: The action that moves right, indexed `[row, column]`.
    """

    def __init__(self, *, size: int = 10, mapping_seed: int = 42) -> None:
        check_integer("size", size, 1, MAX_SIZE)
        check_integer("mapping_seed", mapping_seed, 0, 2**32 - 1)
        self.size = size
        # The legacy generator gives bsuite's mapping for the same seed.
        self.right = np.random.RandomState(mapping_seed).binomial(1, 0.5, (size, size))
        self.observation_space = spaces.Box(0, 1, (size, size), np.float32)
        self.action_space = spaces.Discrete(2)
        self._row = self._column = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Put the diver at the top left."""
        super().reset(seed=seed)
        self._row = self._column = 0
        return self._observe(), {"is_success": False}

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Sink one row."""
        if action not in self.action_space:
            raise ValueError(f"the action must lie in {self.action_space}, got {action!r}")
        if self._row == self.size:
            raise gym.error.ResetNeeded("the episode has ended; call reset")
        right = bool(action == self.right[self._row, self._column])
        success = right and self._column == self.size - 1
        self._row += 1
        self._column = self._column + 1 if right else max(self._column - 1, 0)
        reward = success - right * TOTAL_MOVE_COST / self.size
        return self._observe(), reward, self._row == self.size, False, {"is_success": success}

    def _observe(self) -> NDArray[np.float32]:
        grid = np.zeros((self.size, self.size), np.float32)
        if self._row < self.size:
            grid[self._row, self._column] = 1
        return grid
