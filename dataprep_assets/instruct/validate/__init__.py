"""Checks and encodes the records of a file, and stores what was found."""
