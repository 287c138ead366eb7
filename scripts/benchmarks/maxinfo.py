"""The authors' MaxInfoSAC (Sukhija et al., 2025) behind our mask. This module needs their code."""

from typing import Any

import numpy as np
import torch
from maxinforl_torch.commons import MaxInfoSAC

from ...curiosity import Settings
from .mask import RivalMask


class MaskedMaxInfoSAC(MaxInfoSAC):
    """Its ensemble sees no noise, in its inputs or its targets. The actor and the critics see everything."""

    def _setup_model(self) -> None:
        super()._setup_model()
        self.mask = RivalMask(self.observation_space, self.action_space, self.seed)
        self.masked_at = 0

    def extract_features(self, obs: Any) -> torch.Tensor:
        return self.mask.apply(super().extract_features(obs))

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if (unseen := self.num_timesteps - self.masked_at) >= Settings.update_every:
            buffer, self.masked_at = self.replay_buffer, self.num_timesteps
            rows = np.arange(buffer.pos - unseen // self.n_envs, buffer.pos)
            parts = buffer.observations, buffer.actions, buffer.next_observations
            obs, actions, next_obs = (part[rows].reshape(unseen, -1) for part in parts)
            self.mask.update(obs, self.policy.unscale_action(actions), next_obs)
        super().train(gradient_steps, batch_size)
