"""Turns the values of any Gymnasium space into flat, named features."""
