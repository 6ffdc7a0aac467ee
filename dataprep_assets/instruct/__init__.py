"""Validates, converts, repairs and encodes instruct data, and plans training runs on it.

A record passes through `convert`, `rules` and `templates`. `validate` does that for whole files,
and `plan` uses its counts. Each of these folders imports only those named before it.
"""
