"""Stores results under their cache keys, with receipts and checksums."""
