"""Turns values of any Gymnasium space into flat, named float32 features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from gymnasium import spaces

from .transitions import Array

Selector = str | int
"""A Dict key, a feature's name, or a feature's index."""

MAX_FEATURES = 8192
PATCHES = 12
"""An image is averaged over a grid of PATCHES x PATCHES. Noise then stays local, and so can be masked."""


@numba.njit(cache=True, fastmath=True)
def _pool(values: Array) -> Array:
    """Averages the middle of three axes over PATCHES runs."""
    outer, length, inner = values.shape
    pooled = np.zeros((outer, PATCHES, inner), np.float32)
    for i in range(outer):
        for patch in range(PATCHES):
            start, stop = patch * length // PATCHES, (patch + 1) * length // PATCHES
            total = pooled[i, patch]
            for j in range(start, stop):
                row = values[i, j]
                for k in range(inner):
                    total[k] += row[k]
            for k in range(inner):
                total[k] /= stop - start
    return pooled


@dataclass(frozen=True)
class Part:
    """One numeric leaf of a space, and the shape of its features."""

    path: tuple[Any, ...]
    space: Any
    shape: tuple[int, ...]
    pooled_axes: tuple[int, ...] = ()

    @classmethod
    def of(cls, path: tuple[Any, ...], space: Any) -> "Part":
        if isinstance(space, spaces.Discrete):
            return cls(path, space, (int(space.n),))
        if isinstance(space, spaces.MultiDiscrete):
            return cls(path, space, (int(space.nvec.sum()),))
        long_axes = tuple(axis for axis, length in enumerate(space.shape) if length > 16)[-2:]
        if len(long_axes) == 2 and (space.dtype == np.uint8 or math.prod(space.shape) > 2048):
            shape = tuple(PATCHES if axis in long_axes else n for axis, n in enumerate(space.shape))
            return cls(path, space, shape, long_axes)
        return cls(path, space, space.shape)

    @property
    def key(self) -> str:
        return ".".join(map(str, self.path))

    def names(self, root: str) -> list[str]:
        return [f"{self.key or root}[{','.join(map(str, index))}]" for index in np.ndindex(self.shape or 1)]

    def encode(self, batch: Any, n: int) -> Array:
        for key in self.path:
            batch = batch[key]
        if isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete):
            return self._one_hot(np.asarray(batch).reshape(n, -1))
        shape = [n, *self.space.shape]
        for axis in self.pooled_axes:
            batch = _pool(
                np.ascontiguousarray(batch).reshape(math.prod(shape[: axis + 1]), shape[axis + 1], -1)
            )
            shape[axis + 1] = PATCHES
        return np.array(batch, np.float32, order="C").reshape(n, math.prod(self.shape))

    def _one_hot(self, values: Array) -> Array:
        sizes = np.ravel(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec)
        encoded = np.zeros((len(values), self.shape[0]), np.float32)
        if not _set_hot(encoded, values.astype(np.int64), np.ravel(self.space.start), sizes):
            raise ValueError(f"{values.squeeze().tolist()} holds a value outside {self.space}")
        return encoded


@numba.njit(cache=True)
def _set_hot(encoded: Array, values: Array, starts: Array, sizes: Array) -> bool:
    for row in range(len(values)):
        offset = 0
        for i in range(len(sizes)):
            index = values[row, i] - starts[i]
            if not 0 <= index < sizes[i]:
                return False
            encoded[row, offset + index] = 1
            offset += sizes[i]
    return True


def _leaves(space: spaces.Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces):
            yield from _leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, (*path, index))
    else:
        yield path, space


class Features:
    """The flat encoding of one space: Box values as they are, discrete ones one-hot, images as patches.

    Args:
        space: What to encode. Text parts are left out.
        features: Keep only these; all by default.
        ignore: Leave these out.
        root: What to call the features of a space that has no keys.
    """

    def __init__(
        self,
        space: spaces.Space,
        features: Sequence[Selector] | None = None,
        ignore: Sequence[Selector] = (),
        root: str = "obs",
    ) -> None:
        numeric = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
        self.parts = tuple(Part.of(path, leaf) for path, leaf in _leaves(space) if isinstance(leaf, numeric))
        size = sum(math.prod(part.shape) for part in self.parts)
        if size > MAX_FEATURES:
            raise ValueError(f"{space} makes {size} features; the limit is {MAX_FEATURES}")
        self.all_names = tuple(name for part in self.parts for name in part.names(root))
        chosen = np.ones(size, bool) if features is None else self._match(features)
        self.kept = np.flatnonzero(chosen & ~self._match(ignore))
        self.names = tuple(self.all_names[i] for i in self.kept)
        if not self.names:
            raise ValueError(f"no numeric feature of {space} is left")

    def _match(self, selectors: Sequence[Selector]) -> Array:
        matched = np.zeros(len(self.all_names), bool)
        for selector in selectors:
            prefixes = (f"{selector}[", f"{selector}.")
            hits = [
                i
                for i, name in enumerate(self.all_names)
                if selector in (i, name) or name.startswith(prefixes)
            ]
            if not hits:
                raise ValueError(f"no feature matches {selector!r}; the first are {self.all_names[:8]}")
            matched[hits] = True
        return matched

    def select(self, selectors: Sequence[Selector]) -> Array:
        """Which of the kept features the selectors name, as booleans."""
        return self._match(selectors)[self.kept]

    def encode(self, batch: Any, n: int) -> Array:
        """A new `(n, size)` array from a batch of `n` values, or with `n=1` from one unbatched value."""
        columns = [part.encode(batch, n) for part in self.parts]
        encoded = columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
        return encoded if len(self.kept) == len(self.all_names) else encoded.take(self.kept, axis=1)
