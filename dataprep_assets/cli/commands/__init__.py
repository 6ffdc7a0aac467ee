"""The commands. Each module has a function `run`, which takes the parsed arguments."""
