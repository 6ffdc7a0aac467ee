"""Finds each document's language, and the words and the thresholds to judge it by."""
