"""Compiles functions with numba. `credal` stands alone, so it cannot use the same aid in `curiosity`."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_HASH = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]


def jit(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit`, cached under a hash of the whole package, as numba watches only a function's own file."""

    def decorate(function: Callable) -> Any:
        function.__qualname__ += f"_{_HASH}"
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no folder can be written to
            return numba.njit(**options)(function)

    return decorate
