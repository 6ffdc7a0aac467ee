"""Checks one conversation, and says which rule it breaks."""
