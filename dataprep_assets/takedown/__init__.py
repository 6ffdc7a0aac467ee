"""Takes documents down, so that no dataset has their text or a copy of it."""
