"""The commands of `dataprep` and their output."""
