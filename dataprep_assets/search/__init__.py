"""Searches the documents of input files for a text or a URL."""
