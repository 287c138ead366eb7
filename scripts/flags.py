"""Reads a command's settings from flags and TOML files, and shows its progress."""

import ast
import contextlib
import io
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tyro
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec


def parse_value(text: str) -> Any:
    """A JSON or Python literal, or else the text itself."""
    for read in json.loads, ast.literal_eval:
        with contextlib.suppress(ValueError, SyntaxError):
            return read(text)
    return text


def _parse_table(pairs: list[str]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for pair in pairs:
        path, equals, text = pair.partition("=")
        if not (path and equals):
            raise ValueError(f"expected KEY=VALUE, got {pair!r}")
        *parents, key = path.split(".")
        inner = table
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[key] = parse_value(text)
    return table


def _registry(parse_table: Callable[[list[str]], dict[str, Any]]) -> ConstructorRegistry:
    """Teaches tyro to read a `dict[str, Any]` with `parse_table`."""
    spec = PrimitiveConstructorSpec(
        nargs="*",
        metavar="KEY=VALUE ...",
        instance_from_str=parse_table,
        is_instance=lambda value: isinstance(value, dict),
        str_from_instance=lambda table: [f"{key}={value!r}" for key, value in table.items()],
    )
    registry = ConstructorRegistry()
    registry.primitive_rule(lambda info: spec if info.type == dict[str, Any] else None)
    return registry


def parse(settings_class: type, arguments: Sequence[str], command: str) -> Any:
    """The settings that the flags give.

    If these have a method `defaults`, say to read a file that a flag names, the flags override its result.
    """

    def read(registry: ConstructorRegistry, **default: Any) -> Any:
        try:
            with contextlib.redirect_stderr(complaint := io.StringIO()):
                return tyro.cli(settings_class, args=arguments, prog=command, registry=registry, **default)
        except SystemExit as stop:
            if not stop.code:
                raise
            raise ValueError(_unboxed(complaint.getvalue())) from None

    if not hasattr(settings_class, "defaults"):
        return read(_registry(_parse_table))
    # Tables wait for the second reading, as the file may decide which keys they can have.
    return read(_registry(_parse_table), default=read(_registry(lambda pairs: {})).defaults())


def _unboxed(panel: str) -> str:
    """The gist of tyro's error panel, without its frame, colours and help text."""
    body = panel.strip().partition("\n")[2] or panel
    words = " ".join(re.sub(r"\x1b\[[\d;]*m|[─-╿]|-{4,}", "", body).split())
    words = re.sub(r" +Perhaps you meant: +(--[\w-]+).*", r"; did you mean \1?", words)
    return re.sub(r"^Error parsing run:|(Argument|For full) helptext.*", "", words)


def read_toml(path: Path | None) -> dict[str, Any]:
    """The contents of a settings file; nothing without one."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except ValueError as error:
        raise ValueError(f"{path} is not valid UTF-8 TOML: {error}") from None


def progress_bar() -> Progress:
    """A bar on stderr that shows only on a terminal, and vanishes at the end."""
    text = TextColumn("{task.description}", markup=False)
    columns = BarColumn(bar_width=24), MofNCompleteColumn(), TimeRemainingColumn(), text
    console = Console(stderr=True)
    return Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    )


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Prints aligned columns. No cell is cut or wrapped, so that a command in one can be copied."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
