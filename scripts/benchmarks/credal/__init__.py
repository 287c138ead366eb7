"""`curiogym benchmark credal`, and the problems with known answers that it measures."""
