"""The saved state of our own classes: tensors and plain values, under keys that each class declares."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch

from . import attributes
from .arrays import Array


class Stateful:
    """An object whose learned state can be saved, and loaded into another with the same settings.

    Attributes:
        state_keys: The attributes that hold it; those of base classes count too. They are the stored format,
            so changing one takes a new `FORMAT_VERSION` and a step in `migration`.
    """

    state_keys: ClassVar[tuple[str, ...]] = ()

    def _all_state_keys(self) -> list[str]:
        return [key for cls in reversed(type(self).__mro__) for key in vars(cls).get("state_keys", ())]

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state."""
        return {key: state_of(getattr(self, key)) for key in self._all_state_keys()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes over a copy of `state`. Raises `KeyError` if it lacks a key."""
        for key in self._all_state_keys():
            setattr(self, key, restored(getattr(self, key), state[key]))


def state_of(value: Any) -> Any:
    """A copy of the state of an array, a generator, a container or any object."""
    match value:
        case np.generic():
            return value.item()
        case None | int() | float() | str():
            return value
        case np.ndarray():
            return torch.from_numpy(value.copy())
        case torch.Tensor():
            return value.detach().to("cpu", copy=True)
        case np.random.Generator():
            return value.bit_generator.state
        case torch.Generator():
            return value.get_state()
        case list() | tuple():
            return [state_of(item) for item in value]
        case dict():
            return {key: state_of(item) for key, item in value.items()}
    return attributes.snapshot(value)


def restored(current: Any, state: Any) -> Any:
    """What `state_of` copied, as the same kind of thing as `current`. Objects are loaded in place."""
    match current:
        case None | int() | float() | str() | dict() | np.generic():
            return copy.copy(state)
        case np.ndarray():
            return state.numpy().copy()
        case torch.Tensor():
            return state.to(current.device, copy=True)
        case np.random.Generator():
            current.bit_generator.state = state
            return current
        case torch.Generator():
            return current.set_state(state)
        case list() | tuple():
            return type(current)(restored(*pair) for pair in zip(current, state, strict=True))
    return attributes.restore(current, state)


def filled(slots: Array, lengths: Array) -> Array:
    """Which of `(len(lengths), capacity, ...)` slots are in use. Only those are saved."""
    return np.arange(slots.shape[1]) < lengths[:, None]
