"""Drives the bonuses of RLeXplore (`rllte-core` 1.0.1) through a correct integration, for comparison.

RLeXplore is no dependency of ours, and its own pins are stale. Install it with

    pip install --no-deps rllte-core==1.0.1 termcolor pynvml==11.5.0

Train on the plain env, with no curiosity wrapper:

    model = make_agent("ppo", make_vec_env("curiogym/Maze-v0", 16), seed=0)
    model.learn(150_000, callback=PeerCallback("re3", weight=0.1, task_weight=0))

The peer keeps its defaults, and scores and learns once per rollout. Unlike in its own SB3 recipe, it gets the
true last observation of each episode, each env's own episode ends and the actions that the env received, and
its bonus enters the rewards before GAE. Images of 36 pixels or more reach its CNN raw; any other observation
is flattened. Three faults that would stop it are repaired: see `_repair` and `Peer.compute`.
"""

import time
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first

from ...curiosity.encoding.features import Features
from .mask import RivalMask

PEERS = {
    "icm": "ICM",
    "rnd": "RND",
    "disagreement": "Disagreement",
    "e3b": "E3B",
    "ride": "RIDE",
    "ngu": "NGU",
    "re3": "RE3",
    "pseudo_counts": "PseudoCounts",
}
"""The peer's class for each of our names."""

STANDARDIZE_OVER = 2048
"""The fewest steps over which bonuses are centred and scaled: as many as one of PPO's rollouts has."""

_FIELDS = ("observations", "actions", "rewards", "terminateds", "truncateds", "next_observations")


def _repair(reward: Any, action_space: spaces.Space) -> None:
    reward.mrs = 5.0  # NGU's constructor takes this default, but does not store it
    if isinstance(action_space, spaces.Box):
        # The inverse loss must have one value a row, or it fails to broadcast against the peer's row mask.
        for part in getattr(reward, "rewards", [reward]):
            part.im_loss = part.loss = lambda guess, action: (guess - action).square().mean(-1)


class Peer:
    """One of the peer's bonuses: `record` each vector step, and `compute` after each rollout.

    With a `mask`, the peer sees its observations with the noise held still.

    Attributes:
        seconds: The process time spent in the peer's own scoring and learning.
    """

    def __init__(
        self,
        name: str,
        observation_space: Any,
        action_space: spaces.Space,
        n_envs: int,
        mask: RivalMask | None = None,
    ) -> None:
        if name not in PEERS:
            raise ValueError(f"the peer has no bonus {name!r}; choose from {', '.join(PEERS)}")
        pixels = is_image_space(observation_space) and sorted(observation_space.shape)[1] >= 36
        if pixels and mask:
            raise ValueError(f"the mask cannot reach the raw pixels that the peer reads; use masked:{name}")
        self.mask = mask
        self.features = None if pixels else Features(observation_space)
        self.transpose = pixels and not is_image_space_channels_first(observation_space)
        self.discrete = isinstance(action_space, spaces.Discrete)
        shape = self.encode(observation_space.sample(), 1).shape[1:]
        envs = SimpleNamespace(
            observation_space=spaces.Box(-np.inf, np.inf, shape),
            action_space=action_space,
            unwrapped=SimpleNamespace(num_envs=n_envs),
        )
        with patch("rllte.common.prototype.BaseReward.init_normalization"):
            self.reward = getattr(import_module("rllte.xplore.reward"), PEERS[name])(envs)
        _repair(self.reward, action_space)
        self.steps: list[tuple[torch.Tensor, ...]] = []
        self.has_statistics = False
        self.seconds = 0.0

    def encode(self, observations: Any, n: int) -> torch.Tensor:
        """A new float tensor from `n` observations, or with `n=1` from an unbatched one."""
        if self.features is not None:
            return torch.from_numpy(self.features.encode(observations, n))
        images = torch.from_numpy(np.asarray(observations)).reshape(n, *np.shape(observations)[-3:])
        return (images.permute(0, 3, 1, 2) if self.transpose else images).contiguous().float()

    def record(
        self, obs: Any, actions: np.ndarray, next_obs: Any, dones: np.ndarray, infos: list[dict]
    ) -> None:
        """Takes one step of an SB3 `VecEnv`, whose `next_obs` has already been reset where it is done."""
        n = len(dones)
        reached = self.encode(next_obs, n)
        for env in np.flatnonzero(dones):
            reached[env] = self.encode(infos[env]["terminal_observation"], 1)[0]
        action = torch.tensor(actions).reshape(n) if self.discrete else torch.tensor(actions).float()
        ended = torch.tensor(dones)  # the peer treats termination and truncation alike
        self.steps.append((self.encode(obs, n), action, torch.zeros(n), ended, ended, reached))

    def compute(self) -> np.ndarray:
        """The bonuses `(steps, n_envs)` of the steps recorded since the last call. Then the peer learns."""
        samples = dict(zip(_FIELDS, map(torch.stack, zip(*self.steps, strict=True)), strict=True))
        if self.mask:
            self._hide_noise(samples, self.mask)
        if not self.has_statistics:
            # The peer would take 2,560 steps of the env to start its statistics; the first rollout serves.
            for part in getattr(self.reward, "rewards", [self.reward]):
                if part.obs_norm is not None:
                    part.obs_norm.update(samples["observations"].flatten(0, 1))
            self.has_statistics = True
        start = time.process_time()
        for step in zip(*samples.values(), strict=True):
            self.reward.watch(*step)
        bonus = self.reward.compute(samples).numpy()
        self.seconds += time.process_time() - start
        self.steps.clear()
        return bonus

    @staticmethod
    def _hide_noise(samples: dict[str, torch.Tensor], mask: RivalMask) -> None:
        names = "observations", "actions", "next_observations"
        mask.update(*(samples[name].flatten(0, 1).numpy() for name in names))
        for name in names[::2]:
            samples[name] = mask.apply(samples[name])


class PeerCallback(BaseCallback):
    """Adds a peer's bonus to the rewards that PPO, A2C, DQN, SAC or TD3 learns from.

    Args:
        name: A key of `PEERS`.
        weight: Of the bonus, which the peer has divided by its running standard deviation.
        task_weight: Of the task reward.
        standardize: Whether to centre and scale the bonuses too, over at least `STANDARDIZE_OVER` steps.
            The peer does not centre, so its bonus pays for never finishing; try both on a task that can end.
        period: For off-policy learners, the vector steps between writes of the bonus into the replay buffer.
        mask: Whether our noise mask stands in front of the peer.
    """

    def __init__(
        self,
        name: str,
        weight: float = 1.0,
        task_weight: float = 1.0,
        standardize: bool = False,
        period: int = 128,
        mask: bool = False,
    ) -> None:
        super().__init__()
        self.name, self.weight, self.task_weight = name, weight, task_weight
        self.standardize, self.period, self.mask = standardize, period, mask
        self.peer: Peer | None = None
        self._recent = np.empty(0, np.float32)

    def _on_training_start(self) -> None:
        both = self.training_env.observation_space, self.training_env.action_space
        mask = RivalMask(*both, self.model.seed) if self.mask else None
        self.peer = self.peer or Peer(self.name, *both, self.training_env.num_envs, mask)

    def _on_step(self) -> bool:
        assert self.peer is not None
        step = self.locals
        actions = step.get("clipped_actions", step["actions"])
        self.peer.record(self.model._last_obs, actions, step["new_obs"], step["dones"], step["infos"])
        step["rewards"] *= self.task_weight  # in place, before SB3 adds the value of a truncated episode
        return True

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        if isinstance(model, OnPolicyAlgorithm):
            model.rollout_buffer.rewards += self._bonus()
            with torch.no_grad():
                values = model.policy.predict_values(model.policy.obs_to_tensor(model._last_obs)[0])  # type: ignore[arg-type]
            model.rollout_buffer.compute_returns_and_advantage(values, self.locals["dones"])
        elif self.peer and len(self.peer.steps) >= self.period:
            bonus, buffer = self._bonus(), model.replay_buffer
            buffer.rewards[np.arange(buffer.pos - len(bonus), buffer.pos) % buffer.buffer_size] += bonus

    def _bonus(self) -> np.ndarray:
        assert self.peer is not None
        bonus = self.peer.compute()
        if not np.isfinite(bonus).all():
            raise FloatingPointError(f"the peer's {self.name} gave NaN or infinity")
        if self.standardize:
            self._recent = np.append(self._recent, bonus)[-max(bonus.size, STANDARDIZE_OVER) :]
            bonus = (bonus - self._recent.mean()) / (self._recent.std() + 1e-8)
        return self.weight * bonus
