"""What the two vector wrappers share."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..common.arrays import Array
from ..core.engine import Curiosity, Figures


def step_with_restarts(
    curiosity: Curiosity,
    actions: Array,
    observations: Any,
    task_rewards: Array,
    ended: Array,
    finals: Sequence[Any],
) -> tuple[Array, Figures, Figures]:
    """Pays for a step in which the `ended` envs were also reset. Their last observations are `finals`.

    Returns:
        The rewards and figures of all envs, and the returns of those that ended.
    """
    features = curiosity.encode(observations, curiosity.envs)
    starts = features[ended]
    for env, final in zip(ended[:, None], finals, strict=True):
        if final is None:
            warnings.warn(
                "an episode's last observation is missing, so its last step gets no bonus", stacklevel=1
            )
            curiosity.lose(env)
        else:
            features[env] = curiosity.encode(final, env)
    lost = ended[[final is None for final in finals]]
    earlier = curiosity.episodes.returns[lost]
    rewards, figures = curiosity.step(actions, features, task_rewards)
    if len(lost):  # to the engine, such a step starts an episode
        earlier[:, 0] += figures["task_reward"][lost]
        curiosity.episodes.returns[lost] = earlier
    returns = curiosity.end(ended)
    curiosity.begin(starts, ended)
    return rewards, figures, returns


def like(task_rewards: Array, rewards: Array) -> Array:
    """`rewards` in the env's own precision, so that a weight of 0 changes no bit; integers become float32."""
    return rewards.astype(task_rewards.dtype if task_rewards.dtype.kind == "f" else np.float32, copy=False)
