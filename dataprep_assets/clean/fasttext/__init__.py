"""Reads fastText's supervised models, and scores texts with them."""
