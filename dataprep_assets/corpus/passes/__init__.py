"""Runs jobs on the blocks of a file, and shares a large file among the workers."""
