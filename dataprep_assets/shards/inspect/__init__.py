"""Reads builds back: traces, verifies and compares them."""
