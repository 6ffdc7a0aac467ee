"""Prepares pairs, labelled answers and prompts, whose trainers apply the template themselves."""
