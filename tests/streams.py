"""Builds bonuses and feeds them transitions, without an engine."""

import numpy as np
import torch
from gymnasium import spaces

from curiogym.curiosity import Problem, Transitions, make_bonus
from curiogym.curiosity.encoding.features import Features


def build(bonus, size=2, actions=None, seed=0, mask=None, **settings):
    observations = Features(spaces.Box(-np.inf, np.inf, (size,)))
    actions = Features(actions or spaces.Discrete(2), root="action")
    problem = Problem(
        observations, actions, np.zeros(size, bool), np.random.default_rng(seed), torch.device("cpu")
    )
    bonus = make_bonus(bonus, mask, settings)
    bonus.setup(problem)
    return bonus


def rows(obs, next_obs, action=None, env=None):
    obs, next_obs = (np.array(values, np.float32).reshape(len(values), -1) for values in (obs, next_obs))
    action = np.eye(2)[np.arange(len(obs)) % 2] if action is None else action
    env = np.arange(len(obs)) if env is None else env
    return Transitions(obs, np.array(action, np.float32), next_obs, np.array(env))


def walk(rng, n, size=2):
    """Random states, whose first feature the action moves by -0.5 or 0.5."""
    obs, action = rng.normal(size=(n, size)), rng.integers(2, size=n)
    next_obs = obs + rng.normal(0, 0.01, obs.shape)
    next_obs[:, 0] += action - 0.5
    return rows(obs, next_obs, np.eye(2)[action])


def pay(bonus, memory, batch):
    return bonus.score(batch) * (1 if memory is None else memory.visit(batch))
