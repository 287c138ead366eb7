"""The engine between a wrapper and a bonus: encoding, the update schedule, scaling and checkpoints."""

import math
import os
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import numba
import numpy as np
import torch
from gymnasium import spaces

from ..bonuses import make_bonus
from ..bonuses.bonus import Bonus
from ..common.arrays import Array
from ..encoding.features import Features
from ..encoding.problem import Problem
from ..transitions import Transitions
from . import checkpoint
from .scaling import BonusNormalizer, TaskScale
from .settings import Settings

LIMIT = 1e30
"""Larger inputs count as infinite: their sums and differences would overflow float32."""

Figures = dict[str, Array]
Listener = Callable[[Transitions, Figures], None]

_ENGINES: "weakref.WeakSet[Curiosity]" = weakref.WeakSet()
_USED_BONUSES: "weakref.WeakValueDictionary[int, Bonus]" = weakref.WeakValueDictionary()


@numba.njit(cache=True)
def _within(values: Array, limit: float) -> bool:
    within = True
    for value in values.ravel():
        within &= abs(value) < limit
    return within


@numba.njit(cache=True)
def _total(task: Array, task_weight: float, intrinsic: Array, envs: Array, returns: Array) -> Array:
    """The agent's rewards. Adds their two parts to each env's returns."""
    rewards = np.empty(len(envs))
    for row, env in enumerate(envs):
        rewards[row] = task_weight * task[row] + intrinsic[row]
        returns[env, 0] += task[row]
        returns[env, 1] += intrinsic[row]
    return rewards


class Episodes:
    """Where each env is, and what its episode has held so far.

    Attributes:
        current: The features of its latest observation. Replaced, never written to: batches share it.
        running: Whether its episode has begun and not ended.
        returns: Its task and intrinsic returns.
        memory: The bonus's episodic memory, if it has one.
    """

    def __init__(self, n_envs: int, obs_size: int, bonus: Bonus) -> None:
        self.current = np.zeros((n_envs, obs_size), np.float32)
        self.running = np.zeros(n_envs, bool)
        self.returns = np.zeros((n_envs, 2))
        self.memory = bonus.episodic(n_envs)


@dataclass(slots=True)
class Paid:
    """The true transitions of the latest step, and their episodic factors."""

    batch: Transitions
    factor: Array | float


class Curiosity:
    """Runs one bonus on the true transitions of `n_envs` envs. Takes the keyword arguments of `Settings`.

    Attributes:
        bonus: What scores and learns.
        steps: Env steps learned from so far, over all envs.
        losses: The latest of each loss that the bonus reported.
        listeners: Each is called after every step with its transitions and their figures. Not saved.
        seconds: Time spent on the bonus. Not saved.
        paid: The latest step, for a replay buffer.
        receipt: What the wrapper last wrote as the first env's `intrinsic_reward`: see `behind`.
        adrift: The envs whose previous observation is not known.
        set_aside: While frozen, the episodes that training was in.
    """

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        engine = super().__new__(cls)  # copies come this way too
        _ENGINES.add(engine)
        return engine

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, n_envs: int, **settings: Any
    ) -> None:
        self.settings = chosen = Settings.of(settings)
        self.n_envs, self.envs = n_envs, np.arange(n_envs)
        has_goal = isinstance(observation_space, spaces.Dict) and "desired_goal" in observation_space.spaces
        ignore = (*chosen.ignore, "desired_goal") if has_goal and chosen.features is None else chosen.ignore
        self._observations = Features(observation_space, chosen.features, ignore)
        self._actions = Features(action_space, root="action")
        self.bonus = _build_bonus(chosen)
        self._start(chosen.seed)
        self.normalizer = BonusNormalizer()
        self.task_scale = TaskScale()
        self.recent: list[Transitions] = []
        self.steps = self.learned_steps = 0
        self.losses: dict[str, float] = {}
        self.listeners: list[Listener] = []
        self.seconds = 0.0
        self.paid: Paid | None = None
        self.receipt: float | None = None
        self.adrift = set(range(n_envs))
        self.set_aside: Episodes | None = None
        self.frozen = chosen.frozen
        if isinstance(chosen.bonus, Bonus):
            _USED_BONUSES[id(chosen.bonus)] = chosen.bonus

    def _start(self, seed: int | None) -> None:
        self.rng = np.random.default_rng(seed)
        protected = self._observations.select(self.settings.never_mask)
        device = torch.device(self.settings.device)
        self.problem = Problem(self._observations, self._actions, protected, self.rng, device)
        # A user's plain torch layers draw from the global generator, which must seem untouched to SB3.
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
            self.bonus.setup(self.problem)
            self.episodes = self.new_episodes()
        self._unused_rng = self.rng.bit_generator.state if self.settings.seed is None else None

    def new_episodes(self) -> Episodes:
        return Episodes(self.n_envs, self.problem.obs_size, self.bonus)

    def follow_seed(self, seed: int | None) -> None:
        """Starts afresh from the env's seed, unless there is a `seed=` or anything has been learned."""
        untouched = not self.steps and self.rng.bit_generator.state == self._unused_rng
        if seed is not None and untouched and not self.frozen:
            current = self.episodes.current
            self._start(seed)
            self.episodes.current = current

    @property
    def frozen(self) -> bool:
        """While true, the bonus is scored and paid as it stands, and nothing that `save` writes changes."""
        return self.set_aside is not None

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        if frozen and self.set_aside is None:
            self.set_aside, self.episodes = self.episodes, self.new_episodes()
            self.episodes.current = self.set_aside.current
        elif not frozen and self.set_aside is not None:
            if self.episodes.current is not self.set_aside.current:
                self.lose(self.envs)
            self.episodes, self.set_aside = self.set_aside, None

    @property
    def weight(self) -> float:
        """The weight in force now."""
        weight, decay_steps = self.settings.weight, self.settings.decay_steps
        if weight is None:
            weight = self.task_scale.weight if self.settings.task_weight else TaskScale.ALONE
        elif callable(weight):
            weight = float(weight(self.steps))
            if not math.isfinite(weight):
                raise ValueError(f"the weight schedule gave {weight} at step {self.steps}")
        return weight if decay_steps is None else weight * max(0.0, 1 - self.steps / decay_steps)

    def encode(self, observations: Any, envs: Array) -> Array:
        """The features of these envs' observations. Raises `ValueError` if one is not finite."""
        return self._encode(self._observations, observations, envs)

    def encode_actions(self, actions: Any, envs: Array) -> Array:
        """The same for actions."""
        return self._encode(self._actions, actions, envs)

    def _encode(self, encoding: Features, values: Any, envs: Array) -> Array:
        started = perf_counter()
        try:
            features = encoding.encode(values, len(envs))
            if not (encoding.discrete or _within(features, LIMIT)):
                row, column = np.argwhere(~(abs(features) < LIMIT))[0]
                found = f"{features[row, column]:g} in {encoding.names[column]}"
                raise ValueError(f"env {envs[row]} has {found}; values must be numbers within ±{LIMIT:g}")
        except ValueError:
            if encoding is self._observations:  # actions are checked before the envs move
                self.lose(self.envs)
            raise
        self.seconds += perf_counter() - started
        return features

    def begin(self, features: Array, envs: Array) -> None:
        """Starts new episodes in these envs."""
        episodes = self.episodes
        episodes.current = episodes.current.copy()
        episodes.current[envs] = features
        episodes.running[envs], episodes.returns[envs] = True, 0
        self.adrift.difference_update(envs.tolist())
        if episodes.memory is not None:
            episodes.memory.clear(envs)

    def lose(self, envs: Array) -> None:
        """Notes that the next observation of these envs starts an episode, and so ends no transition."""
        self.adrift.update(envs.tolist())

    def end(self, envs: Array) -> Figures:
        """Ends the episodes of these envs, and gives their returns."""
        self.lose(envs)
        self.episodes.running[envs] = False
        task, intrinsic = self.episodes.returns[envs].T
        if not self.frozen:
            self.task_scale.end_episodes(self.settings.task_weight * task)
        return {"episode_task_reward": task, "episode_intrinsic_reward": intrinsic}

    def step(self, actions: Array, features: Array, task_rewards: Any) -> tuple[Array, Figures]:
        """Pays for one step of every env, and learns when it is time.

        Args:
            actions: From `encode_actions`.
            features: From `encode`. They are kept, so do not write to them afterwards.
            task_rewards: The envs' own.

        Returns:
            The agent's rewards, and the figures for `info`, each `(n_envs,)`.
        """
        task = np.array(task_rewards, np.float64).reshape(self.n_envs)
        if not _within(task, LIMIT):
            self.lose(self.envs)
            env = (abs(task) < LIMIT).argmin()
            raise ValueError(f"env {env} gave a reward of {task[env]}")
        batch = Transitions(self.episodes.current, actions, features, self.envs)
        outcome = self._pay_some(batch, task) if self.adrift else self._pay(batch, task)
        self.episodes.current = features
        return outcome

    def _pay_some(self, batch: Transitions, task: Array) -> tuple[Array, Figures]:
        """Rows that are no transition get no bonus, and reach no memory or statistic."""
        starts = np.array(sorted(self.adrift))
        true = np.delete(self.envs, starts)
        rewards = self.settings.task_weight * task
        figures = {"task_reward": task, "intrinsic_reward": np.zeros(len(task))}
        self.paid = None
        if len(true):
            rewards[true], scored = self._pay(batch[true], task[true])
            for key, values in scored.items():
                figures.setdefault(key, np.zeros(len(task)))[true] = values
        self.begin(batch.next_obs[starts], starts)
        return rewards, figures

    def _pay(self, batch: Transitions, task: Array) -> tuple[Array, Figures]:
        started, chosen, episodes = perf_counter(), self.settings, self.episodes
        learning = self.set_aside is None
        bonus, figures = self.bonus.assess(batch)
        factor = 1.0 if episodes.memory is None else episodes.memory.visit(batch)
        bonus = self._checked(bonus, factor, batch)
        if learning:
            self.task_scale.update(task if chosen.task_weight == 1 else chosen.task_weight * task)
        intrinsic = self._scale(bonus, learning)
        rewards = _total(task, chosen.task_weight, intrinsic, batch.env, episodes.returns)
        figures = {"task_reward": task, "intrinsic_reward": intrinsic, **figures}
        self.paid = Paid(batch, factor)
        if learning:
            self._learn(batch)
        self.seconds += perf_counter() - started
        for listener in self.listeners:
            listener(batch, figures)
        return rewards, figures

    def _checked(self, score: Array, factor: Array | float, batch: Transitions) -> Array:
        score = np.asarray(score, np.float64)
        bonus = score * factor
        if not score.shape == bonus.shape == batch.env.shape or not _within(bonus, math.inf):
            self.lose(self.envs)
            raise ValueError(
                f"{type(self.bonus).__name__} must give one finite number for each of {len(batch)} rows, "
                f"got a score of {score} and an episodic factor of {factor}"
            )
        return bonus

    def _scale(self, bonus: Array, learn: bool = False) -> Array:
        if self.steps < self.settings.warmup:
            return np.zeros(len(bonus))
        return self.normalizer(bonus, self.weight, learn) if self.settings.normalize else self.weight * bonus

    def _learn(self, batch: Transitions) -> None:
        self.recent.append(batch)
        self.steps += len(batch.env)
        if self.steps - self.learned_steps >= self.settings.update_every:
            fresh, self.recent, self.learned_steps = Transitions.join(self.recent), [], self.steps
            with torch.inference_mode(False), torch.enable_grad():
                self.losses.update(self.bonus.update(fresh) or {})

    def rescore(self, batch: Transitions, factor: Array) -> Array:
        """What past transitions would be paid now, given their episodic factors. Changes no state."""
        started = perf_counter()
        intrinsic = self._scale(self._checked(self.bonus.score(batch), factor, batch))
        self.seconds += perf_counter() - started
        return intrinsic

    @staticmethod
    def behind(info: Mapping[str, Any]) -> "Curiosity | None":
        """The engine whose latest step wrote the first env's `info`, if it is in this process.

        It is known by the very float object that it wrote. So a replay buffer needs no reference among its
        settings, where SB3 would pickle a copy of the engine into every saved model.
        """
        written = info.get("intrinsic_reward", ...)
        return next((engine for engine in _ENGINES if getattr(engine, "receipt", None) is written), None)

    def save(self, path: str | os.PathLike) -> None:
        """Writes all state, atomically."""
        checkpoint.save(self, path)

    def load(self, path: str | os.PathLike) -> None:
        """Takes over the state that `save` wrote, with any number of envs. Settings stay as they are.

        Raises:
            ValueError: If the file is damaged, or is for other spaces or another bonus. Nothing changes then.
        """
        checkpoint.load(self, path)
        self._unused_rng = None


def _build_bonus(chosen: Settings) -> Bonus:
    bonus, keywords = chosen.bonus, chosen.bonus_kwargs
    if _USED_BONUSES.get(id(bonus)) is bonus:
        raise ValueError(
            f"this {type(bonus).__name__} already serves a wrapper, and a second would erase what it has "
            "learned; pass its class or a new object, and copy state with save and load"
        )
    if not isinstance(bonus, str | Bonus):
        bonus, keywords = bonus(**keywords), {}
    return make_bonus(bonus, chosen.mask, keywords)
