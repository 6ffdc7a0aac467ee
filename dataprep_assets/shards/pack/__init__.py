"""Cuts a dataset's stream of ids into sequences, and records where documents lie in them."""
