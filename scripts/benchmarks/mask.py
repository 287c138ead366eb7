"""Our noise mask, for a rival that is no `Bonus` and so cannot stand behind `Masked`."""

import numpy as np
import torch
from gymnasium import spaces

from ...curiosity import Problem, Settings, Transitions
from ...curiosity.common.arrays import Array
from ...curiosity.encoding.features import Features
from ...curiosity.world_model import WorldModel


class RivalMask:
    """A world model that learns from a rival's transitions, and holds still the noise in their features."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, seed: int | None) -> None:
        observations, actions = Features(observation_space), Features(action_space)
        protected, rng = np.zeros(len(observations.names), bool), np.random.default_rng(seed)
        self.world = WorldModel(Problem(observations, actions, protected, rng, torch.device("cpu")))

    def update(self, obs: Array, actions: Array, next_obs: Array) -> None:
        """Learns from features `(n, obs_size)` and the env's actions, in batches like those of a wrapper."""
        n = len(obs)
        encoded = self.world.problem.actions.encode(actions, n)
        batch = Transitions(obs.astype(np.float32), encoded, next_obs.astype(np.float32), np.zeros(n, int))
        for first in range(0, n, Settings.update_every):
            self.world.update(batch[first : first + Settings.update_every])

    def apply(self, features: torch.Tensor) -> torch.Tensor:
        """`features` `(..., obs_size)` without their noise."""
        rows = features.flatten(0, -2).cpu().numpy()
        return features.new_tensor(self.world.hide_noise(rows)).view_as(features)
