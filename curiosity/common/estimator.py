"""What an uncertainty estimator is: `fit`, `partial_fit` and `predict` on checked arrays."""

import inspect
import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from . import attributes
from .arrays import Array
from .files import read_checkpoint, write_checkpoint
from .migration import upgrade_estimator
from .state import Stateful, restored, state_of

Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Estimate:
    """The answer for `n` queries. Where a model finds no data, `epistemic` is 1 and the rest is NaN.

    Attributes:
        prediction: The likeliest output, shaped like `y` and in its units.
        epistemic: What more data would teach, in [0, 1], `(n,)`.
        aleatoric: The noise's standard deviation in `y`'s units, `(n,)`; of several outputs, their RMS.
        aleatoric_per_output: The same for each output, shaped like `y`.
    """

    prediction: Array
    epistemic: Array
    aleatoric: Array
    aleatoric_per_output: Array


def as_numbers(values: ArrayLike) -> Array:
    """As float64, with dates and durations in days, and NaN for NaT and masked values."""
    array: Any = np.ma.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError("they are complex")
    if array.dtype.kind in "mM":
        array = (array - np.zeros((), array.dtype)) / np.timedelta64(1, "D")
    return np.asarray(array.astype(np.float64, copy=False).filled(np.nan))


def _column_names(table: Any) -> tuple[str, ...]:
    return tuple(map(str, getattr(table, "columns", ())))


def _in_order(name: str, table: Any, fitted: tuple[str, ...]) -> Any:
    """`table`, with any named columns in the order that the model was fitted on."""
    given = _column_names(table)
    if not (given and fitted) or given == fitted:
        return table
    if sorted(given) != sorted(set(fitted)):
        raise ValueError(f"{name} has the columns {given}, but the model was fitted on {fitted}")
    return table[[table.columns[given.index(column)] for column in fitted]]


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...] | None) -> Array:
    try:
        array = as_numbers(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} needs at least one row and one column, got shape {array.shape}")
    if shape is not None and (array.shape[1:] or (1,)) != (shape or (1,)):
        raise ValueError(f"{name} has rows of shape {array.shape[1:]}, but the model was fitted on {shape}")
    finite = np.isfinite(_flat(array)).all(axis=1)
    if not finite.all():
        raise ValueError(
            f"{name} holds NaN or infinity, first in row {finite.argmin()} (NaT and masked values are NaN)"
        )
    return array


def _flat(array: Array) -> Array:
    return np.ascontiguousarray(array.reshape(len(array), -1))


class Estimator(ABC):
    """Tells missing data from noise in a regression.

    A subclass writes the four abstract methods, which see flat float64 rows. To be saved, it keeps each
    constructor argument in an attribute of the same name.

    Args:
        seed: Fixes all randomness. With an integer, every `fit` starts from the same state.
    """

    columns: Mapping[str, tuple[str, ...]] = {}
    """The names of the columns of "x" and of "y", if it was fitted on data frames."""

    def __init__(self, seed: Seed = None) -> None:
        self.rng = np.random.default_rng(seed)
        self.seed: Seed = int(seed) if isinstance(seed, Integral) else None
        self.x_shape: tuple[int, ...] | None = None
        self.y_shape: tuple[int, ...] = ()

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Learns from scratch. `x` is `(n,)`, `(n, d)` or a batch of images; `y` is `(n,)` or `(n, k)`."""
        self._fit(*self._admit(x, y, afresh=True))
        return self

    def partial_fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Goes on learning from one more batch of a stream, in bounded memory."""
        self._partial_fit(*self._admit(x, y, afresh=self.x_shape is None))
        return self

    def predict(self, x: ArrayLike) -> Estimate:
        """The prediction and both uncertainties for each row of `x`. Changes no state."""
        answers = [self._predict(chunk) for chunk in self._chunks(self._queries(x))]
        prediction, epistemic, aleatoric = (
            np.concatenate(parts, dtype=np.float64) for parts in zip(*answers, strict=True)
        )
        shape = (len(epistemic), *self.y_shape)
        overall = np.sqrt(np.square(aleatoric).mean(axis=1))
        return Estimate(prediction.reshape(shape), epistemic, overall, aleatoric.reshape(shape))

    def start(self, x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> None:
        """Forgets everything, and makes ready for rows of these shapes."""
        if self.seed is not None:
            self.rng = np.random.default_rng(self.seed)
        self.x_shape, self.y_shape = x_shape, y_shape
        self._build(math.prod(x_shape), math.prod(y_shape))

    def save(self, path: str | os.PathLike) -> None:
        """Writes the settings and all state, atomically. The loaded model goes on as this one would."""
        arguments = json.dumps(self._arguments(), default=np.generic.item)
        contents = {"arguments": arguments, "state": attributes.snapshot(self)}
        write_checkpoint(path, type(self).__name__, contents)

    @classmethod
    def load(cls, path: str | os.PathLike, device: str = "cpu") -> Self:
        """Reads what `save` wrote, running no code from the file. `device` is for models that have one."""
        saved = upgrade_estimator(read_checkpoint(path, cls.__name__))
        arguments = json.loads(saved["arguments"])
        if "device" in arguments:
            arguments["device"] = device
        return attributes.restore(cls(**arguments), saved["state"])

    def before_restore(self, parts: dict) -> None:
        """Builds the parts that a snapshot is about to fill, unless they are there."""
        self._prepare(parts["x_shape"][1], parts["y_shape"][1])

    def _prepare(self, x_shape: tuple[int, ...] | None, y_shape: tuple[int, ...]) -> None:
        if x_shape is not None and (x_shape, y_shape) != (self.x_shape, self.y_shape):
            rng, self.rng = self.rng, np.random.default_rng(0)  # its other users may be restored already
            self.start(x_shape, y_shape)
            self.rng = rng
        self.x_shape, self.y_shape = x_shape, y_shape

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _queries(self, x: ArrayLike) -> Array:
        if self.x_shape is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted: call fit or partial_fit first")
        return _flat(self._like_fitted("x", x, self.x_shape))

    def _like_fitted(self, name: str, values: ArrayLike, shape: tuple[int, ...] | None) -> Array:
        return _checked(name, _in_order(name, values, tuple(self.columns.get(name, ()))), shape)

    def _chunks(self, rows: Array) -> Iterator[Array]:
        size = self._chunk_size(rows.shape[1])
        return (rows[first : first + size] for first in range(0, len(rows), size))

    def _chunk_size(self, width: int) -> int:
        """How many queries to answer at once, so that memory does not grow with their number."""
        return min(1024, 2**22 // width + 1)

    def _pairs(self, x: ArrayLike, y: ArrayLike, afresh: bool = False) -> tuple[Array, Array]:
        inputs = _checked("x", x, None) if afresh else self._like_fitted("x", x, self.x_shape)
        outputs = _checked("y", y, None) if afresh else self._like_fitted("y", y, self.y_shape)
        if len(inputs) != len(outputs):
            raise ValueError(f"x has {len(inputs)} rows but y has {len(outputs)}")
        return inputs, outputs

    def _admit(self, x: ArrayLike, y: ArrayLike, afresh: bool) -> tuple[Array, Array]:
        inputs, outputs = self._pairs(x, y, afresh)
        if afresh:
            self.start(inputs.shape[1:], outputs.shape[1:])
            self.columns = {"x": _column_names(x), "y": _column_names(y)}
        return _flat(inputs), _flat(outputs)

    @abstractmethod
    def _build(self, x_size: int, y_size: int) -> None:
        """Makes fresh networks and memories."""

    @abstractmethod
    def _fit(self, x: Array, y: Array) -> None:
        """Learns a whole data set."""

    @abstractmethod
    def _partial_fit(self, x: Array, y: Array) -> None:
        """Learns one batch of a stream."""

    @abstractmethod
    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        """Returns the prediction `(n, k)`, EU `(n,)` and AU `(n, k)`."""


class BuiltInEstimator(Estimator, Stateful):
    """One of our estimators. Its `state_keys` exist once it has been started."""

    def state_dict(self) -> dict[str, Any]:
        always = {
            "seed": self.seed,
            "x_shape": self.x_shape,
            "y_shape": self.y_shape,
            "columns": dict(self.columns),
        }
        learned = {} if self.x_shape is None else super().state_dict()
        return {"class": type(self).__name__, "rng": state_of(self.rng), **always, **learned}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._prepare(state["x_shape"], state["y_shape"])
        self.seed, self.rng = state["seed"], restored(self.rng, state["rng"])
        self.columns = dict(state["columns"])
        if self.x_shape is not None:
            super().load_state_dict(state)
