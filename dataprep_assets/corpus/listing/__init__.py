"""Finds the input files of an entry."""
