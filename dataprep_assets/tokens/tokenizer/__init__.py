"""Resolves a `tokenizer` setting to one file that defines the tokenizer."""
