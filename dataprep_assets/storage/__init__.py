"""Locations on disks, S3 and the hub, with atomic writes, fingerprints and leases."""
