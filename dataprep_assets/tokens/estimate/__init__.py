"""Estimates a corpus's tokens from a sample."""
