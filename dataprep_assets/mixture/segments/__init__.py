"""Divides a large dataset into segments, so that a change rewrites only those that it touches."""
