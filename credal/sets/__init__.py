"""Credal sets: families of distributions whose parameters lie in a polytope."""
