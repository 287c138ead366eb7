"""Maps of visits, EU and AU: over the floor plan in our rooms, over any two features elsewhere."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from ...curiosity import Curiosity, Transitions, find_curiosity
from ...curiosity.common.arrays import Array
from ...curiosity.encoding.features import Features
from ...curiosity.world_model import WorldModel
from ...envs import FloorPlan, RoomEnv
from ...envs.room.floor_plan import FLOOR

BINS = 32
"""The cells along each axis of a map over two features."""


def world_model(curiosity: Curiosity | None) -> WorldModel | None:
    """The CDRM world model behind a bonus, if it has one."""
    return curiosity.bonus.world if curiosity else None


def floor_plan(env: VecEnv) -> FloorPlan | None:
    """The floor plan, if these envs are our rooms. It has a TV region only if the TV depends on it."""
    # Other vector envs, such as SuperSuit's, need not give access to attributes.
    has_plan = isinstance(env.unwrapped, DummyVecEnv | SubprocVecEnv) and env.has_attr("plan")
    room = env.get_attr("unwrapped", 0)[0] if has_plan else None
    if not isinstance(room, RoomEnv):
        return None
    plan = room.plan
    return plan if room.tv.kind == "region" else FloorPlan(np.where(plan.noisy, FLOOR, plan.cells))


def image_parts(features: Features) -> dict[int, Array]:
    """For each part that is an image, by its index, the columns of its features; -1 for ignored ones."""
    columns = np.full(len(features.all_names), -1)
    columns[features.kept] = np.arange(len(features.kept))
    by_part = np.split(columns, np.cumsum([part.size for part in features.parts]))
    return {
        index: by_part[index].reshape(part.shape)
        for index, part in enumerate(features.parts)
        if sum(length > 4 for length in part.shape) >= 2
    }


@dataclass(frozen=True)
class Maps:
    """Values on a grid, each `(rows, columns)`. EU and AU are NaN where the agent never was.

    Attributes:
        visits: The number of steps that ended in each cell.
        epistemic: The model's EU now, at the states last seen in each cell.
        aleatoric: Its AU there, as the RMS over features.
        cells: The floor plan's characters; empty for a map over two features.
        limits: The lowest and highest x, then y.
        labels: The names of x and y.
    """

    visits: Array
    epistemic: Array
    aleatoric: Array
    cells: Array
    limits: Array
    labels: Array

    def save(self, path: str | os.PathLike) -> None:
        np.savez_compressed(path, **dataclasses.asdict(self))

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)


class VisitGrid:
    """Remembers, in bounded memory, how often each cell was visited and the last few states seen in it.

    Args:
        names: The names of the observation's features.
        plan: The floor plan, if positions on it come with the states.
        axes: Without a plan, the two features to map; by default the first two.
    """

    COMPACT_EVERY = 8192

    def __init__(
        self, names: Sequence[str], plan: FloorPlan | None = None, axes: Sequence[int] = (0, 1)
    ) -> None:
        self.size, self.plan = len(names), plan
        self.axes = [] if plan else [min(axis, len(names) - 1) for axis in axes]
        self.labels = ["x", "y"] if plan else [names[axis] for axis in self.axes]
        self.shape = (plan.height, plan.width) if plan else (BINS, BINS)
        self.per_cell = 6 if len(names) <= 64 else 1
        self.rows = np.empty((0, 0), np.float32)  # x, y, features, action
        self.weights = np.empty(0)
        self._positions: list[float] = []
        self._states: list[Array] = []
        self._actions: list[Array] = []
        self._pending = 0

    def __len__(self) -> int:
        return len(self.rows) + self._pending

    def add(self, batch: Transitions | None, positions: Sequence[float] = ()) -> None:
        """Takes the states that a batch reached and, with a plan, their x and y in one flat list."""
        self._positions += positions
        if batch is not None:
            self._states.append(batch.next_obs)
            self._actions.append(batch.action)
        self._pending += len(positions) // 2 if batch is None else len(batch.env)
        if self._pending >= self.COMPACT_EVERY:
            self.compact()

    def compact(self) -> None:
        """Keeps the latest rows of each cell, and shares the cell's visits out among them."""
        if not self._pending:
            return
        columns = [np.concatenate(column) for column in (self._states, self._actions) if column]
        points = (
            np.array(self._positions, np.float32).reshape(-1, 2) if self.plan else columns[0][:, self.axes]
        )
        fresh = np.hstack([points, *columns])
        self.rows = np.vstack([self.rows.reshape(-1, fresh.shape[1]), fresh])
        weights = np.append(self.weights, np.ones(len(fresh)))
        self._positions, self._states, self._actions, self._pending = [], [], [], 0
        cells = self._cells()
        order = np.argsort(cells.astype(np.min_scalar_type(cells.max())), kind="stable")  # a radix sort
        later = np.bincount(cells).cumsum()[cells[order]] - np.arange(len(order))
        kept = np.sort(order[later <= self.per_cell])
        self.rows = self.rows[kept]
        self.weights = np.bincount(cells, weights)[cells[kept]] / np.bincount(cells[kept])[cells[kept]]

    def _limits(self) -> Array:
        if self.plan:
            return np.array([[0, self.plan.width], [0, self.plan.height]], float)
        low, high = self.rows[:, :2].min(0).astype(float), self.rows[:, :2].max(0).astype(float)
        return np.column_stack([low - (low == high), high + (low == high)])

    def _cells(self) -> Array:
        (low, high), bins = self._limits().T, np.array(self.shape[::-1])
        x, y = ((self.rows[:, :2] - low) * (bins / (high - low))).astype(int).clip(0, bins - 1).T
        return y * bins[0] + x

    def _uncertainty(self, world: WorldModel, rows: Array) -> tuple[Array, Array]:
        return world.uncertainty(*np.hsplit(rows[:, 2:], [self.size]))

    def aleatoric_per_feature(self, world: WorldModel) -> Array:
        """Each feature's AU, as the RMS over some hundred of the states remembered."""
        spreads = self._uncertainty(world, self.rows[:: len(self.rows) // 256 + 1])[1]
        return np.sqrt(np.square(spreads).mean(0))

    def maps(self, world: WorldModel | None) -> Maps:
        """The maps, with EU and AU as `world` sees them now."""
        self.compact()
        cells = self._cells()

        def total(values: Array | None) -> Array:
            return np.bincount(cells, values, self.shape[0] * self.shape[1]).reshape(self.shape)

        epistemic = aleatoric = np.full(len(cells), np.nan)
        if world is not None:
            epistemic, spreads = self._uncertainty(world, self.rows)
            aleatoric = np.sqrt(np.square(spreads).mean(1))
        rows = np.where(total(None) > 0, total(None), np.nan)
        plan = self.plan.cells if self.plan else np.empty((0, 0), str)
        values = total(self.weights), total(epistemic) / rows, total(aleatoric) / rows
        return Maps(*values, plan, self._limits(), np.array(self.labels))


def _column(features: Features, axis: int | str) -> int:
    if not (named := features.select([axis])).any():
        raise ValueError(f"axes must be features of the bonus, and it does not see {axis!r}")
    return int(named.argmax())


class MapRecorder(BaseCallback):
    """Feeds a `VisitGrid` while an agent learns.

    Args:
        axes: The two features to map, by index or name. By default the floor plan, or the first two.

    Attributes:
        grid: None if there is neither a floor plan nor a bonus.
    """

    def __init__(self, axes: Sequence[int | str] | None = None) -> None:
        if axes is not None and (isinstance(axes, str) or len(axes) != 2):
            raise ValueError(f"axes must name two features, got {axes!r}")
        super().__init__()
        self.axes = axes
        self.grid: VisitGrid | None = None
        self.curiosity: Curiosity | None = None

    def attach(self, env: VecEnv) -> None:
        """Finds the bonus and the floor plan of `env`, and starts new maps if the bonus is a new one."""
        curiosity = find_curiosity(env)
        if self.grid is not None and curiosity is self.curiosity:
            return
        self.curiosity, plan = curiosity, None if self.axes else floor_plan(env)
        if curiosity is not None:
            features = curiosity.problem.observations
            axes = [_column(features, axis) for axis in self.axes] if self.axes else (0, 1)
            self.grid = VisitGrid(features.names, plan, axes)
        elif plan is not None:
            self.grid = VisitGrid((), plan)

    def _on_training_start(self) -> None:
        self.attach(self.training_env)

    def update_locals(self, locals_: dict[str, Any]) -> None:
        self.locals = locals_  # SB3 would copy them at every step

    def _on_step(self) -> bool:
        if self.curiosity is None:
            self._record(None)
        elif self.curiosity.last_step is not None:
            self._record(self.curiosity.last_step.batch)
        return True

    def _record(self, batch: Transitions | None) -> None:
        if self.grid is None:
            return
        infos = self.locals["infos"] if self.grid.plan else []
        if infos and batch is not None and len(batch.env) < len(infos):
            infos = [infos[env] for env in batch.env]
        self.grid.add(batch, [value for info in infos for value in info["position"]])

    def maps(self) -> Maps | None:
        """The maps of all steps so far."""
        if not self.grid:
            return None
        maps = self.grid.maps(world_model(self.curiosity))
        if self.curiosity is not None and self.grid.axes:
            maps.limits[:] += self.curiosity.problem.observations.origin[self.grid.axes, None]
        return maps
