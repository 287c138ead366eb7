"""The engine between a wrapper and a bonus: encoding, the update schedule, scaling and checkpoints."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from . import state
from .bonus import Bonus, Problem
from .bonuses import make_bonus
from .scaling import BonusNormalizer, TaskScale
from .spaces import Features, Selector
from .transitions import Array, TransitionBuffer, Transitions

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of every wrapper.

    Attributes:
        bonus: A key of `BONUSES`, `"module:Class"`, or a `Bonus`.
        weight: Of the normalised bonus. By default it follows the task reward's scale.
        task_weight: Of the task reward; 0 is pure exploration.
        normalize: Whether to centre and scale the bonus.
        mask: Whether to hide noisy features from the bonus. By default only CDRM does.
        features: What the bonus sees, by Dict key, name or index.
        ignore: What it does not see.
        never_mask: Features that are never treated as noise.
        update_every: Env steps between updates of the bonus.
        warmup: Env steps before the bonus is paid.
        seed: Of the bonus's private generators.
        device: Where its networks learn.
    """

    bonus: str | Bonus = "cdrm"
    weight: float | None = None
    task_weight: float = 1.0
    normalize: bool = True
    mask: bool | None = None
    features: Sequence[Selector] | None = None
    ignore: Sequence[Selector] = ()
    never_mask: Sequence[Selector] = ()
    update_every: int = 256
    warmup: int = 256
    seed: int | None = None
    device: str = "cpu"


class Curiosity:
    """Runs one bonus on the true transitions of `n_envs` envs. Takes the keyword arguments of `Settings`."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, n_envs: int, **settings: Any
    ) -> None:
        self.settings = chosen = Settings(**settings)
        observations = Features(observation_space, chosen.features, chosen.ignore)
        self.problem = problem = Problem(
            observations,
            Features(action_space, root="action"),
            observations.select(chosen.never_mask),
            np.random.default_rng(chosen.seed),
            torch.device(chosen.device),
        )
        self.rng = problem.rng
        self.bonus = make_bonus(chosen.bonus, chosen.mask)
        self.bonus.setup(problem)
        self.episodic = self.bonus.episodic(n_envs)
        self.normalizer = BonusNormalizer()
        self.task_scale = TaskScale(n_envs)
        self.recent = TransitionBuffer(chosen.update_every + n_envs, problem.obs_size, problem.action_size)
        self.current = np.zeros((n_envs, problem.obs_size), np.float32)
        self.steps = 0
        self.learned_steps = 0
        self.losses: dict[str, float] = {}

    @property
    def weight(self) -> float:
        """The weight in force now."""
        return self.task_scale.weight if self.settings.weight is None else self.settings.weight

    def encode(self, observations: Any, envs: Array) -> Array:
        """The features of these envs' observations. Raises `ValueError` if one is not finite."""
        features = self.problem.observations.encode(observations, len(envs))
        if not np.isfinite(features).all():
            row, column = np.argwhere(~np.isfinite(features))[0]
            name = self.problem.observations.names[column]
            raise ValueError(f"env {envs[row]} observed {features[row, column]} in {name}")
        return features

    def begin(self, features: Array, envs: Array) -> None:
        """Starts new episodes in these envs."""
        self.current[envs] = features
        self.task_scale.end_episodes(envs)
        if self.episodic is not None:
            self.episodic.clear(envs)

    def step(
        self, actions: Any, features: Array, task_reward: Array, envs: Array
    ) -> tuple[Array, dict[str, Array]]:
        """Pays for one step of these envs, and learns when it is time.

        Returns:
            The agent's rewards, and the figures for `info`, each `(len(envs),)`.
        """
        batch = Transitions(
            self.current[envs], self.problem.actions.encode(actions, len(envs)), features, envs
        )
        task_reward = np.array(task_reward, np.float64)
        weighted_task = self.settings.task_weight * task_reward
        self.task_scale.update(weighted_task, envs)
        bonus, figures = self.bonus.assess(batch)
        if self.episodic is not None:
            bonus = bonus * self.episodic.visit(batch)
        intrinsic = self._scale(np.asarray(bonus, np.float64))
        self.current[envs] = features
        self._learn(batch)
        return weighted_task + intrinsic, {
            "task_reward": task_reward,
            "intrinsic_reward": intrinsic,
            **figures,
        }

    def _scale(self, bonus: Array) -> Array:
        if self.steps < self.settings.warmup:
            return np.zeros(len(bonus))
        if self.settings.normalize:
            self.normalizer.update(bonus)
            bonus = self.normalizer(bonus)
        return self.weight * bonus

    def _learn(self, batch: Transitions) -> None:
        self.recent.add(batch)
        self.steps += len(batch)
        if self.steps - self.learned_steps >= self.settings.update_every:
            with torch.inference_mode(False), torch.enable_grad():
                self.losses.update(self.bonus.update(self.recent.latest(self.steps - self.learned_steps)))
            self.learned_steps = self.steps

    def save(self, path: str | os.PathLike) -> None:
        """Writes all state, atomically."""
        state.write(
            path,
            "curiosity",
            FORMAT_VERSION,
            features=self.problem.observations.names,
            state=state.snapshot(self),
        )

    def load(self, path: str | os.PathLike) -> None:
        """Takes over the state that `save` wrote."""
        saved = state.read(path, "curiosity", FORMAT_VERSION)
        if saved["features"] != self.problem.observations.names:
            raise ValueError(
                f"{path} is for features {saved['features']}, not {self.problem.observations.names}"
            )
        state.restore(self, saved["state"])
