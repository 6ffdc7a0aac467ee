"""Turns a path or URL, as a user writes it, into a location."""

import os
import re

from dataprep_assets.storage.credentials import hidden
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location


def locate(path: str, base: str = ".") -> Location:
    """Return the location of a path or URL. A relative path starts at the local folder `base`."""
    path = hidden(path.removeprefix("file://"))
    if path.startswith(("s3://", "s3a://")):
        from dataprep_assets.storage.remote.s3 import S3Location

        return S3Location("s3://" + path.partition("://")[2].rstrip("/"))
    if path.startswith("hf://"):
        from dataprep_assets.storage.remote.hub import HubLocation

        return HubLocation(path.rstrip("/"))
    if path.startswith(("http://", "https://")):
        from dataprep_assets.storage.remote.web import WebLocation

        return WebLocation(path.rstrip("/"))
    if "://" in path:
        from dataprep_assets.storage.remote.base import RemoteLocation

        return RemoteLocation(path.rstrip("/"))
    return LocalLocation(os.path.abspath(os.path.join(base, os.path.expanduser(path))))


def is_on_hub(name: str, base: str) -> bool:
    """Return whether a model's name reads as `owner/model`, and no local folder is that owner."""
    is_hub_id = bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))
    return is_hub_id and not locate(name, base).parent.is_folder()
