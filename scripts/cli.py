"""The `curiogym` command. It imports only the command that was asked for, so that `--help` is fast."""

import difflib
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import get_type_hints

# Each module has a function `main(settings)`, whose annotation is the dataclass that gives the flags.
COMMANDS = {
    "train": ("commands.train", "Train an agent with a curiosity bonus, or resume a run"),
    "inspect": (
        "commands.inspect",
        "Find the noisy TVs, clocks and constants of an env, a run or a data set",
    ),
    "evaluate": ("commands.evaluate", "Give a run's return, success rate and credal bounds, and a GIF"),
    "sweep": ("commands.sweep", "Train envs x bonuses x settings x seeds, and report on them"),
    "demo": ("commands.demo", "Show CDRM beside the same bonus without its mask"),
    "reproduce": ("benchmarks.reproduce.command", "Redo the CDRM paper's figures and tables"),
    "benchmark": ("benchmarks.exploration", "Compare the bonuses' exploration"),
    "benchmark credal": ("benchmarks.credal.command", "Measure the credal bounds' speed and accuracy"),
    "benchmark regression": (
        "benchmarks.regression.command",
        "Compare CDRMRegressor with its peers on tables",
    ),
    "benchmark speed": ("benchmarks.speed", "Time the bonuses and the wrappers"),
    "benchmark throughput": ("benchmarks.throughput", "Time PPO with the default bonus and without one"),
    "benchmark replay": ("benchmarks.replay", "Compare rescored and stored bonuses in replay"),
    "benchmark logger": ("benchmarks.logger_cost", "Measure the share of a run that goes to CuriosityLogger"),
}
DEBUG = "CURIOGYM_TRACEBACK"


def usage() -> str:
    rows = "\n".join(f"  {name:22}{summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "usage: curiogym COMMAND [FLAGS]\n\nCuriosity for Gymnasium and Stable-Baselines3 that ignores the "
        f"noisy TV.\n\n{rows}\n\n`curiogym COMMAND --help` lists the flags. Set {DEBUG}=1 to see tracebacks."
    )


def _run(name: str, arguments: list[str]) -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # finds a user's `module:Class`, and shadows nothing
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

    import torch

    from .flags import parse

    torch.set_num_threads(1)  # the networks are small: more threads only wait for each other
    command = importlib.import_module(f".{COMMANDS[name][0]}", __package__).main
    settings_class = next(iter(get_type_hints(command).values()))
    command(parse(settings_class, arguments, f"curiogym {name}"))


def _one_line(error: Exception) -> str:
    from ..agents.runs.workers import one_line

    message = one_line(error)
    expected = isinstance(error, ValueError | OSError | ImportError)
    return message if expected and message else f"{type(error).__name__}: {message}"


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command and returns the exit status. An error becomes one line on stderr."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or arguments[0] in ("-h", "--help"):
        print(usage())
        return 0
    if arguments[0] == "--version":
        print(importlib.import_module("importlib.metadata").version("curiogym"))
        return 0
    words = 2 if " ".join(arguments[:2]) in COMMANDS else 1
    if (name := " ".join(arguments[:words])) not in COMMANDS:
        nearest = difflib.get_close_matches(name, COMMANDS, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else "see curiogym --help"
        print(f"curiogym: error: unknown command {name!r}; {hint}", file=sys.stderr)
        return 1
    try:
        _run(name, arguments[words:])
    except KeyboardInterrupt:
        print("curiogym: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get(DEBUG):
            raise
        print(f"curiogym: error: {_one_line(error)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
