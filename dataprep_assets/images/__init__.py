"""Finds image-text tars, decodes their samples and indexes them."""
