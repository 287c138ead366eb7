"""Finds the noise, clocks and constants in the observations of an env, a run or a data set."""
