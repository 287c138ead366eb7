"""Runs one function on many inputs: on local processes, or on a Ray cluster. A crash loses only its input."""

import multiprocessing
import multiprocessing.connection
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

RAY_RETRIES = 2


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result: one line, and the traceback if there is one."""

    reason: str
    details: str = ""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        first_line = str(error).strip().partition("\n")[0]
        return cls(f"{type(error).__name__}: {first_line}", "".join(traceback.format_exception(error)))


def attempt(function: Callable[[Any], Any], job: Any) -> Any:
    """The function's result, or a `Failure`."""
    try:
        return function(job)
    except Exception as error:
        return Failure.of(error)


def _attempt_on_one_thread(function: Callable[[Any], Any], job: Any) -> Any:
    torch.set_num_threads(1)
    return attempt(function, job)


def _serve(function: Callable[[Any], Any], connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinds, so that temporary folders go
    try:
        while True:
            connection.send(_attempt_on_one_thread(function, connection.recv()))
    except (EOFError, ConnectionError):
        pass


def on_processes(function: Callable[[Any], Any], jobs: Sequence, workers: int) -> Iterator[tuple[int, Any]]:
    """Yields each job's index and outcome as it ends. A `ProcessPoolExecutor` loses all to one crash."""
    context = multiprocessing.get_context("spawn")
    waiting = list(enumerate(jobs))
    processes: dict[Any, Any] = {}
    busy: dict[Any, int] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                if (connection := next((each for each in processes if each not in busy), None)) is None:
                    connection, far_end = context.Pipe()
                    processes[connection] = context.Process(target=_serve, args=(function, far_end))
                    processes[connection].start()
                    far_end.close()
                busy[connection], job = waiting.pop(0)
                connection.send(job)
            ready: Any
            for ready in multiprocessing.connection.wait(list(busy)):
                try:
                    outcome = ready.recv()
                except (EOFError, ConnectionError):
                    (dead := processes.pop(ready)).join()
                    outcome = Failure(f"the worker process died with exit code {dead.exitcode}")
                yield busy.pop(ready), outcome
    finally:
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            process.join()


def on_ray(
    function: Callable[[Any], Any], jobs: Sequence, address: str, files: Mapping[str, Path]
) -> Iterator[tuple[int, Any]]:
    """The same on an existing Ray cluster, which repeats a job whose worker dies.

    Those `files` whose keys are relative paths are put into each worker's working directory.
    """
    try:
        import ray
    except ModuleNotFoundError:
        raise ModuleNotFoundError("sweeping on a cluster needs Ray: pip install 'curiogym[ray]'") from None
    with tempfile.TemporaryDirectory() as shipped:
        for name, file in files.items():
            if (copy := Path(shipped, name).resolve()).is_relative_to(Path(shipped).resolve()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        with ray.init(address, runtime_env={"working_dir": shipped}, logging_level="error"):
            remote = ray.remote(num_cpus=1, max_retries=RAY_RETRIES)(_attempt_on_one_thread)
            running = {remote.remote(function, job): index for index, job in enumerate(jobs)}
            while running:
                (ready,), _ = ray.wait(list(running))
                yield running.pop(ready), attempt(ray.get, ready)
