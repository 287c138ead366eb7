"""A policy's lower and upper returns, from real, imagined or logged episodes."""
