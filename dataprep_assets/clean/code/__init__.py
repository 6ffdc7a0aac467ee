"""Tells a source file's programming language, and measures what StarCoder2's filters look at."""
