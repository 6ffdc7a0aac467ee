"""Scorers, which give each document a number for `where` and `repeat`."""
