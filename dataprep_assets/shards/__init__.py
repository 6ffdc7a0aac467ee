"""Packs a dataset's tokens into sequences, shuffles them, and writes and verifies its shards."""
