"""Finds and replaces private keys, API tokens and passwords."""
