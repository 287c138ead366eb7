"""Trains many runs, and skips those that are already there."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import workers as pools
from .folder import RunFolder, RunResult, digest
from .provenance import named_files, our_code
from .settings import RunSettings
from .training import train
from .workers import Failure


@dataclass(frozen=True)
class Outcome:
    """How one run of a sweep ended: with a `result` in `folder`, or with a `failure`."""

    settings: RunSettings
    folder: Path | None = None
    result: RunResult | None = None
    failure: Failure | None = None
    cached: bool = False


def run_name(settings: RunSettings) -> str:
    """A readable name that is safe in a path."""
    env = re.split("[:/]", settings.env)[-1]
    return re.sub(r"[^\w.-]+", "_", f"{env[:60]}-{settings.bonus[-40:]}-seed{settings.seed}").lstrip(".-")


def _job(job: tuple[RunSettings, str | None]) -> dict[str, bytes]:
    """Trains one run and returns its folder's files, as a worker may share no disk with the sweep."""
    settings, code = job
    if code is not None and code != our_code():
        raise RuntimeError("this worker has other versions of curiogym or its libraries than the sweep")
    with tempfile.TemporaryDirectory() as folder:
        train(settings, folder)
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _publish(files: dict[str, bytes], folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        for name, contents in files.items():
            (path := Path(scratch, "run", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        if not folder.exists():
            Path(scratch, "run").rename(folder)


def sweep(
    runs: Sequence[RunSettings],
    folder: str | os.PathLike,
    workers: int = 1,
    ray: str | None = None,
    ignore_code_changes: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Trains the runs that `folder` lacks. A run whose settings or code changed gets a new folder there.

    Args:
        runs: What to train.
        folder: Gets one run folder for each.
        workers: The number of local processes, each on one torch thread; 0 trains in this process.
        ray: The address of a Ray cluster to use instead. `auto` also takes a connection that is open.
        ignore_code_changes: Whether a run of the same settings with older code counts as finished.
        on_outcome: Called as each run ends or is found.

    Returns:
        An outcome for each run, in their order.
    """
    if workers < 0:
        raise ValueError(f"workers must be at least 0, got {workers}")
    root, code = Path(folder), our_code()
    root.mkdir(parents=True, exist_ok=True)
    outcomes: dict[str, Outcome] = {}
    missing: list[tuple[RunSettings, Path]] = []
    shipped: dict[str, Path] = {}

    def record(outcome: Outcome) -> None:
        outcomes[outcome.settings.to_json()] = outcome
        on_outcome(outcome)

    for settings in {settings.to_json(): settings for settings in runs}.values():
        if isinstance(files := pools.attempt(named_files, settings), Failure):
            record(Outcome(settings, failure=files))
            continue
        shipped |= files
        if (path := _run_folder(root, settings, code, files, ignore_code_changes)).exists():
            record(_read(settings, path, cached=True))
        else:
            missing.append((settings, path))

    jobs = [(settings, code if ray else None) for settings, _ in missing]
    with closing(_execute(jobs, workers, ray, shipped)) as finished:  # type: ignore[type-var]
        for index, files in finished:
            settings, path = missing[index]
            if isinstance(files, Failure):
                record(Outcome(settings, failure=files))
            else:
                _publish(files, path)
                record(_read(settings, path, cached=False))
    return [outcomes[settings.to_json()] for settings in runs]


def _run_folder(root: Path, settings: RunSettings, code: str, files: dict[str, Path], any_code: bool) -> Path:
    """Named by a hash of the settings and one of the code. With `any_code`, the latest such one will do."""
    name, sources = run_name(settings), (files[key].read_bytes() for key in sorted(files))
    stem = f"{name}-{digest(settings.to_json().encode())}"
    path = root / f"{stem}-{digest(code.encode(), *sources)}"

    def has_settings(folder: Path) -> bool:
        """An older release may have hashed the same settings differently."""
        return (
            folder.name.startswith(stem)
            or pools.attempt(lambda at: RunFolder(at).settings, folder) == settings
        )

    if any_code and not path.exists():
        return max(filter(has_settings, root.glob(f"{name}-*")), key=os.path.getmtime, default=path)
    return path


def _execute(jobs: list, workers: int, ray: str | None, files: dict[str, Path]) -> Iterator[tuple[int, Any]]:
    if ray is not None and jobs:
        return pools.on_ray(_job, jobs, ray, files)
    if workers and jobs:
        return pools.on_processes(_job, jobs, workers)
    return ((index, pools.attempt(_job, job)) for index, job in enumerate(jobs))


def _read(settings: RunSettings, path: Path, cached: bool) -> Outcome:
    result = pools.attempt(lambda folder: folder.result, RunFolder(path))
    if result is None:
        result = Failure(f"{path} has lost its metrics; remove it")
    elif isinstance(result, RunResult) and result.settings.steps != settings.steps:
        result = Failure(f"{path} was resumed to {result.settings.steps:,} steps; move it out of the sweep")
    if isinstance(result, Failure):
        return Outcome(settings, path, failure=result)
    return Outcome(settings, path, result, cached=cached)
