"""Scripted envs and stub bonuses for the tests of the wrappers and agents."""

import copy
import hashlib

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from curiogym.curiosity import Bonus

RAW = {"normalize": False, "weight": 1.0, "warmup": 0}
"""Settings under which the intrinsic reward is the bonus's own number."""


class Counter(gym.Env):
    """Observes the step number, and ends at `length`."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, reward=0.0, terminates=False):
        self.length, self.reward, self.terminates, self.t = length, reward, terminates, 0

    def observe(self):
        return np.array([self.t], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        over = self.t >= self.length
        return self.observe(), self.reward, over and self.terminates, over and not self.terminates, {}


class Script(Counter):
    """Observes `script(t)`."""

    def __init__(self, script, length=10**9, space=None, **settings):
        super().__init__(length, **settings)
        self.script = script
        self.observation_space = space or spaces.Box(-np.inf, np.inf, np.shape(script(0)))

    def observe(self):
        return self.script(self.t)


class Sampler(Counter):
    """Observes random values of any space, the same ones in each episode."""

    def __init__(self, observation_space, action_space=Counter.action_space, length=5):
        super().__init__(length)
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))

    def observe(self):
        if not self.t:
            self.observation_space.seed(0)
        return self.observation_space.sample()

    def step(self, action):
        if isinstance(self.action_space, spaces.Discrete):
            assert action in self.action_space
        return super().step(action)

    def action_masks(self):
        choices_per_flag = 2 if isinstance(self.action_space, spaces.MultiBinary) else 1
        return np.ones(choices_per_flag * spaces.flatdim(self.action_space), bool)


class Goal(Counter):
    """A goal env whose task reward is -1, or 0 on the goal."""

    observation_space = spaces.Dict(
        {key: spaces.Box(0, 100, (1,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def __init__(self):
        super().__init__(4, reward=-1.0)

    def observe(self):
        t = super().observe()
        return {"observation": t, "achieved_goal": t.copy(), "desired_goal": np.float32([99])}

    def compute_reward(self, achieved, desired, info):
        return -(achieved != desired).any(-1).astype(np.float32)


class Const(Bonus):
    def __init__(self, value=1.0):
        self.value = value

    def setup(self, problem):
        self.updates = []

    def score(self, batch):
        return np.full(len(batch), self.value)

    def update(self, batch):
        self.updates.append(batch)
        return {"rows": len(batch)}


class Reached(Const):
    """Pays `value` times the first feature reached."""

    def score(self, batch):
        return self.value * batch.next_obs[:, 0]


class Steps:
    """An episodic factor of 1, 2, 3 and so on."""

    def __init__(self, n_envs):
        self.counts = np.zeros(n_envs)

    def visit(self, batch):
        self.counts[batch.env] += 1
        return self.counts[batch.env]

    def clear(self, envs):
        self.counts[envs] = 0


class Tiring(Const):
    def episodic(self, n_envs):
        return Steps(n_envs)


def vec(*envs):
    return DummyVecEnv([lambda env=env: env for env in envs])


def learned(curiosity, env):
    """The `(obs, next_obs)` pairs of one env that a `Const` has been trained on."""
    batches = [batch[batch.env == env] for batch in curiosity.bonus.updates]
    pairs = [pair for batch in batches for pair in zip(batch.obs, batch.next_obs, strict=True)]
    return [(obs.squeeze().tolist(), reached.squeeze().tolist()) for obs, reached in pairs]


def drive(venv, steps, seed=0):
    """The rewards of random actions in a `VecEnv`, which must have been reset."""
    venv.action_space.seed(seed)
    actions = [np.array([venv.action_space.sample() for _ in range(venv.num_envs)]) for _ in range(steps)]
    return np.array([venv.step(action)[1] for action in actions])


def digest(curiosity):
    """A hash of all that a checkpoint holds, but for its settings."""
    hashed = hashlib.sha256()

    def feed(value):
        if isinstance(value, dict | list | tuple):
            for item in value.items() if isinstance(value, dict) else value:
                feed(item)
        else:
            hashed.update(value.numpy().tobytes() if torch.is_tensor(value) else repr(value).encode())

    feed(curiosity.state_dict() | {"settings": None})
    return hashed.hexdigest()
