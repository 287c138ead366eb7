"""The type of our NumPy arrays."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
