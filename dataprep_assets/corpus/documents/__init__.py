"""Turns records into documents, and runs jobs on the documents of a file."""
