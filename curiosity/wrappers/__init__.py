"""Thin wrappers that turn each interface's reset rules into true transitions."""
