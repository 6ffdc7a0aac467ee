"""Which documents a dataset takes."""
