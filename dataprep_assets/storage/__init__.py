"""Locations, fingerprints, receipts and atomic publishing."""
