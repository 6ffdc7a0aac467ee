"""Divides a dataset's budget among its sources, and takes each source's share."""
