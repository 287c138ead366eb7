"""Lower and upper expectations over credal sets."""
