"""Turns a path or URL, as a user writes it, into a location."""

import os

from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location


def locate(path: str, base: str = ".") -> Location:
    """A relative path starts at the local folder `base`."""
    path = path.removeprefix("file://")
    if path.startswith("hf://"):
        from dataprep_assets.storage.hub import HubLocation

        return HubLocation(path.rstrip("/"))
    if "://" in path:
        from dataprep_assets.storage.remote import RemoteLocation

        return RemoteLocation(path.rstrip("/"))
    return LocalLocation(os.path.abspath(os.path.join(base, os.path.expanduser(path))))
