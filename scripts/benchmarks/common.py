"""What the benchmarks share: a timer, and tables of results."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from tabulate import tabulate

T = TypeVar("T")
Row = dict[str, Any]
Rows = Iterator[Row]


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """The result of a call, and its process time in seconds."""
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def report(title: str, rows: Iterable[Row], out: Path | None = None) -> None:
    """Prints the rows as a table, and with `out` saves them there as `title`.json."""
    if out:
        out.mkdir(parents=True, exist_ok=True)
    print(title, flush=True)
    table = list(rows)
    print(tabulate(table, "keys", "plain", floatfmt=".3g", intfmt=","), end="\n\n", flush=True)
    if out:
        (out / f"{title}.json").write_text(json.dumps({"version": 1, "rows": table}, indent=1))
