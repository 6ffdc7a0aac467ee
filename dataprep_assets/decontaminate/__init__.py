"""Finds the documents that share a run of words with an evaluation item."""
