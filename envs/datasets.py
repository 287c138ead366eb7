"""Regression data with known noise and known gaps: the CDRM paper's, and transitions of real envs."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from scipy.stats import special_ortho_group

from .room.env import RoomEnv

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

TOY_NOISE = 0.3
TOY_GAP = 0.33


@dataclass(frozen=True)
class Dataset:
    """Training rows, and queries with the truth about each.

    Attributes:
        x: The training inputs, `(n, d)`.
        y: The training outputs, `(n,)` or `(n, k)`.
        queries: The test inputs, `(m, d)`.
        expected: Each query's mean output.
        missing: Which queries lie where there is no data. EU should be high there.
        noisy: Which queries lie where there are data, and noise. AU should be high there.
    """

    x: Floats
    y: Floats
    queries: Floats
    expected: Floats
    missing: Flags
    noisy: Flags

    @property
    def clean(self) -> Flags:
        """Which queries have data and no noise."""
        return ~(self.missing | self.noisy)


def toy(seed: int = 0, rows: int = 2000, multimodal: bool = False) -> Dataset:
    """The paper's Equation 6: sin(x) on [-1, 1], clean on the left, absent in the middle, noisy on the right.

    With `multimodal`, every row comes again with -y, so the modes are at plus and minus `expected`.
    """
    rng = np.random.default_rng(seed)
    x = rng.uniform(TOY_GAP, 1, rows) * rng.choice([-1, 1], rows)
    y = np.sin(x) + (x > 0) * rng.normal(0, TOY_NOISE, rows)
    if multimodal:
        x, y = np.tile(x, 2), np.append(y, -y)
    grid = np.linspace(-0.9975, 0.9975, 400)
    return Dataset(x[:, None], y, grid[:, None], np.sin(grid), abs(grid) < TOY_GAP, grid >= TOY_GAP)


def paper_room(seed: int = 0, rows: int = 30_000, dimensions: int = 2, rotated: bool = False) -> Dataset:
    """The paper's room: the unit cube, which reads N(1, 0.5^2) in its upper half and 0 in its lower.

    The 1,000 queries fill a cube of 1.5 times the volume. Checking each input's range is enough to find those
    outside. `rotated` turns the room at random, which takes that shortcut away.
    """
    rng = np.random.default_rng(seed)
    x, queries = rng.random((rows, dimensions)), rng.random((1000, dimensions)) * 1.5 ** (1 / dimensions)
    y = np.where(x.sum(1) >= dimensions / 2, rng.normal(1, 0.5, rows), 0.0)
    missing, upper = queries.max(1) > 1, queries.sum(1) >= dimensions / 2
    turn = special_ortho_group.rvs(dimensions, random_state=rng) if rotated else np.eye(dimensions)
    return Dataset(x @ turn, y, queries @ turn, upper.astype(float), missing, upper & ~missing)


def walked_room(seed: int = 0, rows: int = 30_000) -> Dataset:
    """Positions and TV readings of one random walk in `RoomEnv`, whose hidden room is sealed.

    The 1,000 queries are uniform inside the outer walls. The hidden room and its walls have no data, and the
    walk surrounds them.
    """
    env, rng = RoomEnv(sealed=True), np.random.default_rng(seed)
    env.reset(seed=int(rng.integers(2**32)))
    walk = np.array([env.step(action)[0] for action in rng.integers(4, size=rows)], np.float64)
    plan = env.plan
    queries = plan.to_observed(rng.uniform(1, (plan.width - 1, plan.height - 1), (1000, 2)))
    noisy, explorable = plan.noisy[plan.cell_of(queries)], plan.explorable[plan.cell_of(queries)]
    return Dataset(walk[:, :2], walk[:, 2], queries, noisy.astype(float), ~explorable, noisy)


def env_dynamics(env_id: str, seed: int = 0, rows: int = 10_000) -> Dataset:
    """A random policy's transitions in a deterministic env: x is observation and action, y is the change.

    Rows whose last observed feature is between its 20th and 60th percentile are withheld. Above its 75th,
    each output gets noise of a third of its spread. The 1,000 queries come from later episodes.
    """
    rng = np.random.default_rng(seed)
    with gym.make(env_id) as env:
        env.action_space.seed(int(rng.integers(2**32)))
        x, y = _roll_out(env, rows, 1, rng)
        queries, expected = _roll_out(env, 1000, 3, rng)
    feature = y.shape[1] - 1
    low, high, noisy_from = np.percentile(x[:, feature], [20, 60, 75])
    y += (x[:, feature, None] > noisy_from) * rng.normal(0, y.std(0) / 3, y.shape)
    withheld, missing = ((low < part[:, feature]) & (part[:, feature] < high) for part in (x, queries))
    return Dataset(x[~withheld], y[~withheld], queries, expected, missing, queries[:, feature] > noisy_from)


def _roll_out(env: gym.Env, rows: int, stride: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Every `stride`-th transition of episodes that are cut at 100 steps, for varied starts."""
    x, y, over = [], [], True
    for step in range(rows * stride):
        if over or step % 100 == 0:
            obs, _ = env.reset(seed=int(rng.integers(2**32)))
        action = env.action_space.sample()
        next_obs, _, terminated, truncated, _ = env.step(action)
        x.append(np.append(obs, action))
        y.append(next_obs - obs)
        obs, over = next_obs, terminated or truncated
    return np.array(x[::stride], np.float64), np.array(y[::stride], np.float64)
