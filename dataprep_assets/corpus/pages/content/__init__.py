"""Chooses the main content of a page. It keeps or drops whole blocks, never part of a sentence."""
