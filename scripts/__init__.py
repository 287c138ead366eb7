"""The `curiogym` command."""
