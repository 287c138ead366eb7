"""`curiogym benchmark regression`: calibrated regression on public tables, beside its peers."""
