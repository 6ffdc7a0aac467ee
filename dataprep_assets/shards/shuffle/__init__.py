"""Shuffles records across all files, and writes them as shards."""
