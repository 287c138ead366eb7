"""The subcommands of `curiogym`. They parse flags and print."""
