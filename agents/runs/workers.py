"""Runs one function on many inputs: on local processes, or on a Ray cluster. A crash loses only its input."""

import functools
import logging
import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pebble
import pydantic
import torch

from .folder import digest

RAY_RETRIES = 2


def one_line(error: BaseException) -> str:
    """An error's message. For invalid settings, each one's name with what is wrong."""
    if not isinstance(error, pydantic.ValidationError):
        return " ".join(str(error).split())
    problems: dict[str, str] = {}
    for each in error.errors():
        name = str(each["loc"][0]) if each["loc"] else ""
        own = each["msg"].removeprefix("Value error, ")
        problem = own if each["type"] == "value_error" else f"{own}, got {each['input']!r}"
        problems.setdefault(name, problem if name in problem.split() or not name else f"{name}: {problem}")
    return " ".join("; ".join(problems.values()).split())


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result: one line, and the traceback if there is one."""

    reason: str
    details: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {one_line(error)}", "".join(traceback.format_exception(error)))


def attempt(function: Callable[[Any], Any], job: Any) -> Any:
    """The function's result, or a `Failure`."""
    try:
        return function(job)
    except (Exception, SystemExit) as error:
        return Failure.of(error)


def _start_local_worker(scratch: str) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    torch.set_num_threads(1)
    tempfile.tempdir = scratch  # so that a stopped or crashed worker leaves no files
    threading.Thread(target=end_with_parent, daemon=True).start()


def on_processes(function: Callable[[Any], Any], jobs: Sequence, workers: int) -> Iterator[tuple[int, Any]]:
    """Yields each job's index and outcome as it ends. A `ProcessPoolExecutor` loses all to one crash."""
    context: Any = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        pebble.ProcessPool(min(workers, len(jobs)), 0, _start_local_worker, [scratch], context) as pool,
        ExitStack() as stack,
    ):
        stack.callback(pool.stop)  # or leaving the pool would wait for every job
        running: dict[Any, int] = {pool.schedule(attempt, [function, job]): i for i, job in enumerate(jobs)}
        for future in as_completed(running):
            try:
                outcome = future.result()
            except pebble.ProcessExpired as error:
                outcome = Failure(f"the worker process died with exit code {error.exitcode}")
            yield running.pop(future), outcome


@functools.cache
def _start_ray_worker(files: bytes) -> tempfile.TemporaryDirectory:
    """Unpacks the files once in each process. The cache keeps their folder alive."""
    torch.set_num_threads(1)
    os.chdir((folder := tempfile.TemporaryDirectory()).name)
    sys.path.insert(0, folder.name)
    for name, contents in pickle.loads(files).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(contents)
    return folder


def _attempt_on_ray(function: Callable[[Any], Any], job: Any, files: bytes) -> Any:
    _start_ray_worker(files)
    return attempt(function, job)


def on_ray(
    function: Callable[[Any], Any], jobs: Sequence, address: str, files: Mapping[str, Path]
) -> Iterator[tuple[int, Any]]:
    """The same on an existing Ray cluster, which repeats a job whose worker dies.

    Those `files` whose keys lie below the working directory are put into each worker's. If the program
    is connected to Ray already, that connection is used and stays open.
    """
    try:
        import ray
    except ModuleNotFoundError:
        raise ModuleNotFoundError("sweeping on a cluster needs Ray: pip install 'curiogym[ray]'") from None
    below = [name for name in sorted(files) if not (Path(name).is_absolute() or ".." in Path(name).parts)]
    packed = pickle.dumps({name: files[name].read_bytes() for name in below})
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(ray.init(address, logging_level=logging.ERROR))
        elif address not in ("auto", connected := ray.get_runtime_context().gcs_address):
            raise ValueError(f"Ray is already connected to {connected}, not {address}; pass 'auto' to use it")
        # Ray keeps a worker for one runtime env, so none holds the modules of an earlier sweep.
        own_workers = {"env_vars": {"CURIOGYM_FILES": digest(packed)}}
        remote = ray.remote(num_cpus=1, max_retries=RAY_RETRIES, runtime_env=own_workers)(_attempt_on_ray)
        shared = ray.put(packed)
        running = {remote.remote(function, job, shared): index for index, job in enumerate(jobs)}
        stack.callback(lambda: [ray.cancel(task, force=True) for task in running])
        while running:
            (ready,), _ = ray.wait(list(running))
            yield running.pop(ready), attempt(ray.get, ready)
