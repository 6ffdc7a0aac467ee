"""Hashes the names of a document: its id, and its URL in any usual spelling."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import xxhash

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.names import name_in

URL_FIELDS = ("url", "metadata.url", "meta.url")
_URL = re.compile(r"(?:(?:[a-zA-Z][\w+.-]*:)?//)?(?:[^/?#]*@)?([^/?#]*)([^?#]*)(.*)", re.DOTALL)


def names_of(document: Document, url_fields: Sequence[str]) -> list[int]:
    urls = [name_in(document.record, [field]) for field in url_fields]
    urls += [document.id] if "://" in document.id else []
    hashes = {_url_hash(url) for url in urls if url}
    return sorted(hashes | {_hash("id", document.id)} if document.id else hashes)


def hashes_of(name: str) -> list[int]:
    """Return the hashes that a document may have, if the user knows it by this name."""
    return [_hash("id", name), _url_hash(name.strip())]


def _url_hash(url: str) -> int:
    """Hash a URL without its scheme, user, default port, host's case, escapes and final slash."""
    parts = _URL.fullmatch(url)
    assert parts
    host = parts[1].lower().removesuffix(":80").removesuffix(":443")
    return _hash("url", host + unquote(parts[2].rstrip("/") + parts[3], errors="backslashreplace"))


def _hash(kind: str, name: str) -> int:
    return xxhash.xxh3_64_intdigest(f"{kind} {name}".encode(errors="backslashreplace"))
