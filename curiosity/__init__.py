"""Uncertainty estimators, the bonuses built on them, and the wrappers that pay those bonuses."""
