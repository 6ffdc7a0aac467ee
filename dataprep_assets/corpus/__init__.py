"""Reads a corpus: finds its files, parses their records, takes the text and reports rejects."""
