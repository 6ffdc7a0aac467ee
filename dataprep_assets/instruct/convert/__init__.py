"""Converts records of every layout to `messages`."""
