"""The commands of `dataprep` and their output. Each command is a module with a `run` function."""
