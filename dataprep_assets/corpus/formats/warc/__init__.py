"""Reads WARC and WET files."""
