"""Renders a model's Jinja chat template in a sandbox, and finds the trained text in the result."""
