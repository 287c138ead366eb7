"""Memories of each env's current episode."""
