"""Trains, stores, resumes, evaluates and sweeps runs."""
