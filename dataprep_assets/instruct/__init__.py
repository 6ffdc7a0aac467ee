"""Instruct data: rules, encoding, import and repair, and training plans."""
