"""What the stored files hold, built from documented names alone, so that every release can build it."""

from collections import Counter
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv

from curiogym.curiosity import (
    CDRM,
    ESTIMATORS,
    Bonus,
    Estimator,
    NetworkBonus,
    Product,
    Transitions,
    VecCuriosity,
)
from curiogym.curiosity.bonuses import RE3, RND, CDRMBonus

N_ENVS = 4


class Grid(gym.Env):
    """A walk on a 9 x 9 grid, beside a feature of pure noise. The far corner pays."""

    observation_space, action_space = spaces.Box(0, 8, (3,)), spaces.Discrete(4)

    def observe(self):
        return np.float32([*self.cell, self.np_random.integers(256) / 32])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.age = np.full(2, 4), 0
        return self.observe(), {}

    def step(self, action):
        self.cell, self.age = (
            (self.cell + ((0, 1), (1, 0), (0, -1), (-1, 0))[action]).clip(0, 8),
            self.age + 1,
        )
        arrived = bool(self.cell.sum() == 16)
        return self.observe(), float(arrived), arrived, self.age == 45, {}


class Screen(Grid):
    """The same walk as a picture, with the noise under a key of its own."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (18, 18, 1), np.uint8), tv=spaces.Box(0, 8, (1,))
    )

    def observe(self):
        image = np.zeros((18, 18, 1), np.uint8)
        image[2 * self.cell[0] :, 2 * self.cell[1] :] = 255
        return {"image": image, "tv": super().observe()[2:]}


class GridCounts(Bonus):
    """A user's bonus, with plain attributes and one of our estimators."""

    def setup(self, problem):
        self.counts, self.layer = Counter(), torch.nn.Linear(problem.obs_size, 1)
        self.optimizer = torch.optim.Adam(self.layer.parameters())
        self.model = CDRM(problem.rng, hidden=(8,), stream_steps=2)

    def score(self, batch):
        counts = np.array([self.counts[tuple(row)] for row in batch.next_obs[:, :2].tolist()])
        epistemic = self.model.predict(batch.obs).epistemic if self.counts else 1
        return (
            (1 + counts) ** -0.5 + epistemic + self.layer(torch.from_numpy(batch.obs)).detach().numpy()[:, 0]
        )

    def update(self, batch):
        self.counts.update(map(tuple, batch.next_obs[:, :2].tolist()))
        self.model.partial_fit(batch.obs, batch.next_obs[:, 2])
        self.optimizer.zero_grad()
        self.layer(torch.from_numpy(batch.obs)).square().mean().backward()
        self.optimizer.step()
        return {"cells": len(self.counts)}


@dataclass(eq=False, kw_only=True)
class Autoencoder(NetworkBonus):
    """A user's bonus on our training loop."""

    def build(self):
        self.model, self.updates = self.network(self.problem.obs_size, self.problem.obs_size), 0

    def losses(self, batch):
        self.updates += 1
        x = self.observations.standardize(batch.next_obs)
        return {"error": (self.model(x) - self.model.tensor(x)).square().mean()}

    def score(self, batch):
        x = self.observations.standardize(batch.next_obs)
        return np.square(self.model.infer(x) - x).mean(1) + 0.01 * self.updates * x[:, 0]


class Mean(Estimator):
    """A user's estimator."""

    def __init__(self, seed=None, prior=1.0):
        super().__init__(seed)
        self.prior = prior

    def _build(self, x_size, y_size):
        self.total, self.count = np.zeros(y_size), self.prior

    def _fit(self, x, y):
        self.total, self.count = self.total + y.sum(0), self.count + len(y)

    _partial_fit = _fit

    def _predict(self, x):
        prediction = np.tile(self.total / self.count, (len(x), 1))
        return prediction, np.full(len(x), 1 / self.count), 0 * prediction


SMALL = {"hidden": 8, "latent": 4, "memory": 256}
_PUBLISHED = "icm rnd disagreement e3b ride ngu re3 pseudo_counts noveld ama lpm information_gain"


def _estimator_bonus(name, **settings):
    return {"bonus": "estimator", "bonus_kwargs": {"estimator": name, **settings}}


# The env, its steps before the save, and the wrapper's settings. Each save falls within an episode.
BONUSES = {
    "cdrm": (Grid, 1100, {}),
    "cdrm-untrained": (Grid, 3, {}),
    "cdrm-unmasked": (Grid, 150, {"mask": False, "weight": 0.5, "decay_steps": 5000}),
    "cdrm-image": (Screen, 70, {"ignore": ["image[0:9,:,0]"]}),
    **{name: (Grid, 150, {"bonus": name, "bonus_kwargs": SMALL}) for name in _PUBLISHED.split()},
    "estimator": (Grid, 150, _estimator_bonus("ensemble", hidden=(8,), stream_steps=2)),
    "estimator-knn": (Grid, 150, _estimator_bonus("knn")),
    "estimator-untrained": (Grid, 3, _estimator_bonus("cdrm", hidden=(8,), stream_steps=2)),
    "sum": (Grid, 150, {"bonus": "rnd + 0.5 * icm", "bonus_kwargs": {"rnd": SMALL, "icm": SMALL}}),
    "product": (Grid, 150, {"bonus": lambda: Product(CDRMBonus(), RND(**SMALL), RE3(**SMALL))}),
    "masked": (
        Grid,
        1100,
        {
            "bonus": "e3b + rnd * ride",
            "mask": True,
            "bonus_kwargs": dict.fromkeys(("e3b", "rnd", "ride"), SMALL),
        },
    ),
    "users": (Grid, 150, {"bonus": GridCounts}),
    "users-network": (Grid, 150, {"bonus": Autoencoder, "bonus_kwargs": SMALL, "mask": True}),
}
# These are in the archives of the folder images.
IMAGE_BONUSES = {
    **{
        name: (Screen, 70, {"bonus": name, "bonus_kwargs": SMALL})
        for name in ("rnd", "disagreement", "ride", "ngu", "re3", "information_gain")
    },
    "users-network": (Screen, 70, {"bonus": Autoencoder, "bonus_kwargs": SMALL}),
}


def play(env, first, last):
    """The rewards of a fixed sequence of actions, from step `first` to step `last`."""
    actions = np.random.default_rng(0).integers(4, size=(last, N_ENVS))
    return np.array([env.step(action)[1] for action in actions[first:]])


def grids(task):
    return make_vec_env(task, N_ENVS, seed=0)


def probe(curiosity):
    """Transitions to score, near those of the stream."""
    rng, problem = np.random.default_rng(1), curiosity.problem
    obs = rng.integers(1, 8, (32, problem.obs_size)).astype(np.float32)
    action = np.eye(4, dtype=np.float32)[rng.integers(4, size=32)]
    return Transitions(obs, action, obs + action[:, :1], np.zeros(32, int))


def table(shape=(2,), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(-16, 17, (120, *shape)) / 16
    return x, np.sin(3 * x.reshape(120, -1)[:, :2]) + rng.integers(-8, 9, (120, 2)) / 64


_TRAINED = {"hidden": (8,), "fit_steps": 30, "stream_steps": 2}
_OTHERWISE = {"gp": {"fit_steps": 10, "points": 40}, "bins": {}, "knn": {}}

# The class, its settings, and the shape of a row of x; None if it is saved before any fit.
ESTIMATORS = {
    **{name: (cls, _OTHERWISE.get(name, _TRAINED), (2,)) for name, cls in ESTIMATORS.items()},
    "cdrm-paper": (CDRM, _TRAINED | {"preset": "paper"}, (2,)),
    "cdrm-equation-5": (CDRM, _TRAINED | {"closed_form": False, "joint": False}, (2,)),
    "cdrm-image": (CDRM, _TRAINED, (8, 8)),
    "cdrm-unfitted": (CDRM, _TRAINED, None),
    "users": (Mean, {"prior": 3.0}, (2,)),
}

_TINY = {"policy_kwargs": {"net_arch": [8]}}
_REPLAY = _TINY | {"buffer_size": 400, "learning_starts": 100, "batch_size": 16}
_LSTM = {"policy_kwargs": {"net_arch": [8], "lstm_hidden_size": 4}, "n_steps": 32, "n_epochs": 1}


def _bits():
    return BitFlippingEnv(4, max_steps=4)


# The algorithm, its env, its steps, and the arguments of `make_agent`.
AGENTS = {
    "ppo": ("ppo", Grid, 4096, _TINY),
    "ppo-box": ("ppo", "Pendulum-v1", 4096, _TINY),
    "ppo-dict": ("ppo", Screen, 128, _TINY | {"n_steps": 32}),
    "ppo-stock": ("ppo", Grid, 128, _TINY | {"n_steps": 32, "stock_policy": True}),
    "a2c": ("a2c", Grid, 256, _TINY),
    "recurrent_ppo": ("recurrent_ppo", Grid, 256, _LSTM),
    "dqn": ("dqn", Grid, 256, _REPLAY | {"rescore": True}),
    "dqn-n-step": ("dqn", Grid, 256, _REPLAY | {"rescore": True, "n_steps": 3}),
    "dqn-dict": ("dqn", Screen, 128, _REPLAY | {"rescore": True, "buffer_size": 128}),
    "dqn-her": ("dqn", _bits, 256, _REPLAY | {"rescore": True, "replay_buffer_class": HerReplayBuffer}),
    "sac": ("sac", "Pendulum-v1", 256, _REPLAY),
    "td3": ("td3", "Pendulum-v1", 256, _REPLAY),
}


def curious(task):
    return VecCuriosity(make_vec_env(task, N_ENVS, seed=0), bonus="rnd", bonus_kwargs=SMALL, warmup=0, seed=0)


def observations(task):
    """Those of 64 short random walks."""
    env = make_vec_env(task, 64, seed=1)
    env.reset()
    rng, space = np.random.default_rng(0), env.action_space
    for _ in range(3):
        discrete = isinstance(space, spaces.Discrete)
        seen = env.step(rng.integers(space.n, size=64) if discrete else rng.uniform(-1, 1, (64, 1)))[0]
    return seen
