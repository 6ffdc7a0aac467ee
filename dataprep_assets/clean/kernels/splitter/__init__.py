"""Splits texts into words as spaCy does, with tables that are derived from its rules."""
