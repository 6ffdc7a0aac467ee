"""Tells whether two spellings are of the same URL, for `find` and `takedown` alike."""

import re
from contextlib import suppress
from urllib.parse import unquote

URL_FIELDS = ("url", "metadata.url", "meta.url")
"""Where records usually have their URL."""
URL = re.compile(
    r"(?:(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//)?(?P<host>[^\s/?#]+)(?P<path>[^?#\n]*)"
    r"(?P<query>\?[^#\n]*)?(?:(?P<route>#[/!].*)|#.*)?"
)


def plain_url(url: str) -> str:
    """Return what all spellings of a URL share.

    That leaves out the scheme, the user, the host's case, a default port, a trailing slash,
    percent-encoding and the fragment. A fragment such as `#/post/17` names a page, and stays.
    """
    if not (parts := URL.fullmatch(url := url.strip())):
        return url
    host = parts["host"].rpartition("@")[2].lower().removesuffix(":80").removesuffix(":443")
    if not host.isascii():
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
    rest = parts["path"].rstrip("/") + (parts["query"] or "") + (parts["route"] or "").rstrip("/")
    return host + unquote(rest, errors="backslashreplace")
