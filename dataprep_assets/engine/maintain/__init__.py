"""Verifies what is stored, and removes what nothing needs."""
