"""The Stable-Baselines3 side: agents, logging and runs."""

from .diagnostics.findings import Findings, inspect_env
from .diagnostics.settings import InspectSettings, Thresholds
from .monitoring.logger import CuriosityLogger
from .monitoring.maps import Maps
from .replay import (
    CuriousHerReplayBuffer,
    RescoringDictReplayBuffer,
    RescoringNStepReplayBuffer,
    RescoringReplayBuffer,
)
from .runs.evaluation import Evaluation, evaluate_run
from .runs.folder import RunFolder, RunResult
from .runs.settings import RunSettings
from .runs.sweeps import Outcome, sweep
from .runs.training import load_run, resume, train
from .sb3.algorithms import make_agent
from .sb3.exploration_policy import ExplorationPolicy

__all__ = [
    "CuriosityLogger",
    "CuriousHerReplayBuffer",
    "Evaluation",
    "ExplorationPolicy",
    "Findings",
    "InspectSettings",
    "Maps",
    "Outcome",
    "RescoringDictReplayBuffer",
    "RescoringNStepReplayBuffer",
    "RescoringReplayBuffer",
    "RunFolder",
    "RunResult",
    "RunSettings",
    "Thresholds",
    "evaluate_run",
    "inspect_env",
    "load_run",
    "make_agent",
    "resume",
    "sweep",
    "train",
]
