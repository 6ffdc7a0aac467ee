"""Chat templates, which lay a conversation out as tokens."""
