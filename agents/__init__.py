"""The Stable-Baselines3 side: agents, logging and runs."""

from .algorithms import make_agent

__all__ = ["make_agent"]
