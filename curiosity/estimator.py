"""What an uncertainty estimator is: `fit`, `partial_fit` and `predict` on checked arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .transitions import Array


@dataclass(frozen=True)
class Estimate:
    """The answer for `n` queries. Where there is no data, `epistemic` is 1 and the rest is NaN.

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


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...] | None) -> Array:
    array = np.asarray(values, np.float64)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} needs at least one row and one column, got shape {array.shape}")
    if shape is not None and (array.shape[1:] or (1,)) != (shape or (1,)):
        raise ValueError(f"{name} has rows of shape {array.shape[1:]}, but the model was fitted on {shape}")
    finite = np.isfinite(array.reshape(len(array), -1)).all(axis=1)
    if not finite.all():
        raise ValueError(f"{name} holds NaN or infinity, first in row {finite.argmin()}")
    return array


class Estimator(ABC):
    """Tells missing data from noise in a regression. Subclasses see flat float64 rows."""

    x_shape: tuple[int, ...] | None = None
    y_shape: tuple[int, ...] | None = None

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
        prediction, epistemic, aleatoric = self._predict(self._queries(x))
        shape = (len(epistemic), *(self.y_shape or ()))
        overall = np.sqrt(np.square(aleatoric).mean(axis=1))
        return Estimate(prediction.reshape(shape), epistemic, overall, aleatoric.reshape(shape))

    def _queries(self, x: ArrayLike) -> Array:
        if self.x_shape is None:
            raise RuntimeError(f"this {type(self).__name__} is not fitted: call fit or partial_fit first")
        queries = _checked("x", x, self.x_shape)
        return queries.reshape(len(queries), -1)

    def _admit(self, x: ArrayLike, y: ArrayLike, afresh: bool) -> tuple[Array, Array]:
        inputs = _checked("x", x, None if afresh else self.x_shape)
        outputs = _checked("y", y, None if afresh else self.y_shape)
        if len(inputs) != len(outputs):
            raise ValueError(f"x has {len(inputs)} rows but y has {len(outputs)}")
        if afresh:
            self.start(inputs.shape[1:], outputs.shape[1:])
        return inputs.reshape(len(inputs), -1), outputs.reshape(len(outputs), -1)

    def start(self, x_shape: tuple[int, ...], y_shape: tuple[int, ...]) -> None:
        """Forgets everything, and makes ready for rows of these shapes."""
        self.x_shape, self.y_shape = x_shape, y_shape
        self._build(int(np.prod(x_shape)), int(np.prod(y_shape)))

    def before_restore(self, parts: dict) -> None:
        if "x_shape" in parts:
            self.start(parts["x_shape"][1], parts["y_shape"][1])

    @abstractmethod
    def _build(self, x_size: int, y_size: int) -> None:
        """Makes fresh networks and memories."""

    @abstractmethod
    def _fit(self, x: Array, y: Array) -> None: ...

    @abstractmethod
    def _partial_fit(self, x: Array, y: Array) -> None: ...

    @abstractmethod
    def _predict(self, x: Array) -> tuple[Array, Array, Array]:
        """Returns the prediction `(n, k)`, EU `(n,)` and AU `(n, k)`."""
