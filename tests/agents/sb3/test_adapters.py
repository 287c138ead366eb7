import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

from curiogym.agents.sb3.adapters import adapt


class Echo(gym.Env):
    """Observes the action that it received."""

    def __init__(self, action_space):
        self.action_space, self.observation_space = action_space, gym.spaces.Box(-9, 9, (2,))

    def step(self, action):
        return action, 0.0, False, False, {}


@pytest.mark.parametrize(
    ("space", "seen"),
    [(Discrete(3, start=-1), Discrete(3)), (MultiDiscrete([3, 2], start=[-1, 0]), MultiDiscrete([3, 2]))],
)
def test_the_agent_counts_its_actions_from_zero(space, seen):
    env = adapt(Echo(space))
    assert env.action_space == seen
    np.testing.assert_array_equal(env.step(seen.start)[0], space.start)
