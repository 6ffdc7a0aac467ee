"""Renders the chosen part of a page as plain text, with its formulas as LaTeX."""
