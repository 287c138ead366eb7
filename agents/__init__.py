"""The Stable-Baselines3 side: agents, logging and runs."""

from .algorithms import make_agent
from .logger import CuriosityLogger
from .maps import Maps
from .replay import (
    CuriousHerReplayBuffer,
    RescoringDictReplayBuffer,
    RescoringNStepReplayBuffer,
    RescoringReplayBuffer,
)
from .run_folder import RunFolder, RunResult
from .run_settings import RunSettings
from .sweeps import Outcome, sweep
from .training import load_run, resume, train

__all__ = [
    "CuriosityLogger",
    "CuriousHerReplayBuffer",
    "Maps",
    "Outcome",
    "RescoringDictReplayBuffer",
    "RescoringNStepReplayBuffer",
    "RescoringReplayBuffer",
    "RunFolder",
    "RunResult",
    "RunSettings",
    "load_run",
    "make_agent",
    "resume",
    "sweep",
    "train",
]
