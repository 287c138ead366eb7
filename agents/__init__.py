"""The Stable-Baselines3 side: agents, logging and runs."""
