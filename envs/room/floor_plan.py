"""Floor plans: grids of cells, read from a text map or grown as a seeded maze."""

from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import label
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree

from ..checks import check_integer

WALL, FLOOR, START, NOISY, HIDDEN, DOOR = LEGEND = tuple("#.STHD")
MAX_SIDE = 513
MAX_TEXT_LENGTH = 1_000_000
ROOM_SIDE = 7
DOOR_WIDTH = 2
PITCH = ROOM_SIDE + 1


class FloorPlan:
    """A grid of cells, with the ground truth about each.

    Masks are indexed `[row, column]`. Cell coordinates are continuous `(x, y)` pairs: x counts columns to
    the right and y rows downwards, so the point lies in the cell `[int(y), int(x)]`.

    Attributes:
        cells: Each cell's character: `#` wall, `.` floor, `S` start, `T` TV region, `H` hidden room,
            `D` door.
        floor: Every cell that is not a wall.
        noisy: The TV region.
        hidden: The hidden room.
        door: The doors that sealing turns into wall.
        explorable: The floor that can be reached from the start without entering the hidden room.
        start: The cell coordinates of the start cell's centre.
    """

    def __init__(self, cells: NDArray[np.str_]) -> None:
        self.cells = cells
        self.height, self.width = cells.shape
        self.floor = cells != WALL
        self.noisy = cells == NOISY
        self.hidden = cells == HIDDEN
        self.door = cells == DOOR
        starts = np.argwhere(cells == START).tolist()
        if len(starts) != 1:
            raise ValueError(f"a map needs exactly one start cell {START!r}, found {len(starts)}")
        if self.floor.sum() != self.floor[1:-1, 1:-1].sum():
            raise ValueError(f"a map needs a wall {WALL!r} along all four of its edges")
        row, column = starts[0]
        self.start: tuple[float, float] = (column + 0.5, row + 0.5)
        areas, _ = label(self.floor & ~self.hidden)
        self.explorable = areas == areas[row, column]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read a map with one character a cell. Blanks around it are ignored, and are floor inside it."""
        if len(text) > MAX_TEXT_LENGTH:
            raise ValueError(f"a map may have at most {MAX_TEXT_LENGTH:,} characters")
        lines = enumerate(text.removeprefix("\ufeff").splitlines(), start=1)
        rows = {number: line.strip().replace(" ", FLOOR) for number, line in lines if line.strip()}
        width = len(next(iter(rows.values()), ""))
        check_integer("a map's height", len(rows), 3, MAX_SIDE)
        for number, row in rows.items():
            if unknown := sorted(set(row).difference(LEGEND)):
                raise ValueError(f"line {number} of the map has {unknown[0]!r}; use only {' '.join(LEGEND)}")
            if len(row) != width:
                raise ValueError(f"line {number} of the map has {len(row)} cells, but the first has {width}")
        check_integer("a map's width", width, 3, MAX_SIDE)
        return cls(np.array([list(row) for row in rows.values()]))

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        """Read a text map from a UTF-8 file."""
        try:
            with open(path, encoding="utf-8") as file:
                return cls.from_text(file.read(MAX_TEXT_LENGTH + 1))
        except UnicodeDecodeError as error:
            raise ValueError(f"the map {path} is not UTF-8 text; save it as UTF-8: {error}") from None

    @classmethod
    def maze(cls, rooms: int = 5, seed: int = 0) -> Self:
        """Join `rooms` x `rooms` rooms of 7 x 7 cells into a random tree, by doors 2 cells wide.

        The start is the centre of the top left room, and the TV region is that room's left half.
        """
        check_integer("rooms", rooms, 1, MAX_SIDE // PITCH)
        check_integer("maze_seed", seed, 0, 2**63 - 1)
        rng = np.random.default_rng(seed)
        inside = np.arange(rooms * PITCH + 1) % PITCH != 0
        cells = np.where(np.outer(inside, inside), FLOOR, WALL)
        for (row, column), (next_row, next_column) in _random_tree(rooms, rng):
            offset = 1 + rng.integers(ROOM_SIDE - DOOR_WIDTH + 1) + np.arange(DOOR_WIDTH)
            if row == next_row:
                cells[row * PITCH + offset, max(column, next_column) * PITCH] = FLOOR
            else:
                cells[max(row, next_row) * PITCH, column * PITCH + offset] = FLOOR
        by_column, centre = cells[1:PITCH, 1:PITCH].T.flat, ROOM_SIDE**2 // 2
        by_column[:centre], by_column[centre] = NOISY, START
        return cls(cells)

    def sealed(self) -> Self:
        """Return this plan with its doors walled up."""
        if not self.door.any():
            raise ValueError(f"sealing needs a map with a door {DOOR!r}, and this one has none")
        return type(self)(np.where(self.door, WALL, self.cells))

    def to_observed(self, coordinates: ArrayLike) -> NDArray[np.float64]:
        """Scale cell coordinates of shape `(..., 2)` to the observed position, in [-1, 1]."""
        return 2 * np.asarray(coordinates, dtype=np.float64) / (self.width, self.height) - 1

    def to_coordinates(self, observed: ArrayLike) -> NDArray[np.float64]:
        """Scale observed positions of shape `(..., 2)` back to cell coordinates."""
        return (np.asarray(observed, dtype=np.float64) + 1) * (self.width, self.height) / 2

    def cell_of(self, observed: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the rows and columns under observed positions, as in `plan.noisy[plan.cell_of(xy)]`."""
        cell = np.clip(self.to_coordinates(observed), 0, (self.width - 1, self.height - 1)).astype(np.intp)
        return cell[..., 1], cell[..., 0]

    def centres(self) -> NDArray[np.float64]:
        """Return the observed position of every cell's centre, with shape `(height, width, 2)`."""
        return self.to_observed(np.dstack(np.meshgrid(np.arange(self.width), np.arange(self.height))) + 0.5)

    def __str__(self) -> str:
        return "\n".join(map("".join, self.cells))


def _random_tree(side: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return a random spanning tree of a square grid, as edges from `(row, column)` to `(row, column)`."""
    rooms = np.arange(side**2, dtype=np.int32).reshape(side, side)  # SciPy before 1.17 takes no other
    neighbours = np.append(rooms[:, :-1], rooms[:-1]), np.append(rooms[:, 1:], rooms[1:])
    graph = coo_array((1 + rng.random(len(neighbours[0])), neighbours), shape=(side**2, side**2))
    edges = np.array(sorted(zip(*minimum_spanning_tree(graph).nonzero(), strict=True)), dtype=np.intp)
    return np.stack(np.divmod(edges, side), axis=-1)
