"""The wrapper for `gymnasium.vector.VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from ..common.arrays import Array
from ..core.engine import Curiosity, Figures
from .restarts import like, step_with_restarts
from .stack import check_beneath


class VectorCuriosity(VectorWrapper):
    """Adds a curiosity bonus to the rewards of a vector env, in any autoreset mode.

    Takes the keyword arguments of `Settings`.
    """

    def __init__(self, env: VectorEnv, **settings: Any) -> None:
        check_beneath(env, VectorEnv)
        super().__init__(env)
        self.curiosity = Curiosity(
            env.single_observation_space, env.single_action_space, env.num_envs, **settings
        )
        # The attribute comes first: vector envs of one env class may share one metadata dict.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._same_step = AutoresetMode(mode or AutoresetMode.NEXT_STEP) is AutoresetMode.SAME_STEP

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", slice(None))  # the env removes it from `options`
        observations, info = self.env.reset(seed=seed, options=options)
        curiosity = self.curiosity
        features = curiosity.encode(observations, curiosity.envs)
        curiosity.follow_seed(None if seed is None else np.ravel(seed)[0])
        curiosity.begin(features[mask], curiosity.envs[mask])
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        curiosity, envs = self.curiosity, self.curiosity.envs
        encoded = curiosity.encode_actions(actions, envs)
        observations, task_rewards, terminated, truncated, info = self.env.step(actions)
        ended = (terminated | truncated).nonzero()[0]
        if self._same_step and len(ended):
            finals = [info["final_obs"][env] if "final_obs" in info else None for env in ended]
            rewards, figures, returns = step_with_restarts(
                curiosity, encoded, observations, task_rewards, ended, finals
            )
        else:
            rewards, figures = curiosity.step(encoded, curiosity.encode(observations, envs), task_rewards)
            returns = curiosity.end(ended) if len(ended) else {}
        return (
            observations,
            like(task_rewards, rewards),
            terminated,
            truncated,
            self._tell(info, figures, returns, ended),
        )

    def _tell(self, info: dict[str, Any], figures: Figures, returns: Figures, ended: Array) -> dict[str, Any]:
        """A copy of `info` with each figure and its mask. The bonus's own are valid only where it scored."""
        info, paid = info.copy(), self.curiosity.paid
        masks = np.zeros((len(figures) + len(returns), self.num_envs), bool)
        masks[:2] = True
        if paid is not None:
            masks[2 : len(figures), paid.batch.env] = True
        for (key, values), mask in zip(figures.items(), masks, strict=False):
            info[key], info[f"_{key}"] = values, mask
        for (key, values), mask in zip(returns.items(), masks[len(figures) :], strict=True):
            info[key], info[f"_{key}"] = np.zeros(self.num_envs), mask
            info[key][ended], mask[ended] = values, True
        return info
