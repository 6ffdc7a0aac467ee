"""Chooses which documents a dataset takes from its sources."""
