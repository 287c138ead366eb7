"""Writes files atomically, and reads checkpoints without running any code from them."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

FORMAT_VERSION = 2


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[Path]:
    """Yields a path to write to. Even after a power cut, `path` holds the old file or the whole new one."""
    path = Path(path)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_checkpoint(path: str | os.PathLike, kind: str, contents: dict[str, Any]) -> None:
    """Saves tensors and plain values, with their `kind` and the format's version."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as partial, partial.open("wb") as file:
        torch.save({"kind": kind, "version": FORMAT_VERSION, **contents}, file)


def read_checkpoint(path: str | os.PathLike, kind: str) -> dict[str, Any]:
    """Reads what `write_checkpoint` wrote, in this release or an earlier one."""
    with open(path, "rb") as file:
        try:
            if bad := zipfile.ZipFile(file).testzip():  # torch ignores the checksums
                raise zipfile.BadZipFile(bad)
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds for a damaged file
            raise ValueError(f"{path} is damaged or is not a {kind} checkpoint") from error
    if not isinstance(contents, dict) or contents.get("kind") != kind:
        raise ValueError(f"{path} is not a {kind} checkpoint")
    if (version := contents["version"]) > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}")
    return contents
