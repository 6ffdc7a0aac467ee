"""Finds documents that are copies of others."""
