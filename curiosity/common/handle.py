"""A weak reference that can travel in an `info` dict."""

import weakref
from typing import Any, Self


class Handle(dict):
    """Points to an object of this process. To pickle, JSON and vector envs it is an empty dict."""

    __slots__ = ("_reference",)

    def __init__(self, target: Any) -> None:
        self._reference = weakref.ref(target)

    @staticmethod
    def follow(handle: Any) -> Any:
        """The target of `handle`; None if that is gone, or if `handle` is none or has been pickled."""
        return handle._reference() if isinstance(handle, Handle) else None

    def __deepcopy__(self, memo: dict) -> Self:
        return self

    def __reduce__(self) -> tuple:
        return dict, ()
