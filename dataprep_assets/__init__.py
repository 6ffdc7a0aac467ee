"""Prepares training data for language models. Only `definitions` is public."""
