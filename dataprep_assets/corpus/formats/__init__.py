"""Readers that turn the bytes of each file format into records."""
