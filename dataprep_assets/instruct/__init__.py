"""Validates, converts, repairs and encodes instruct data, and plans training runs on it."""
