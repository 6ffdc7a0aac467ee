"""Cleans a corpus: measures its documents for the filters, and rewrites their text."""
