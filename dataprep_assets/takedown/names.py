"""Hashes the names of a document: its id, and its URL in any usual spelling."""

from collections.abc import Sequence

import xxhash

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.names import name_in
from dataprep_assets.corpus.documents.urls import plain_url


def names_of(document: Document, url_fields: Sequence[str]) -> list[int]:
    urls = [name_in(document.record, [field]) for field in url_fields]
    urls += [document.id] if "://" in document.id else []
    hashes = {_hash("url", plain_url(url)) for url in urls if url}
    return sorted(hashes | {_hash("id", document.id)} if document.id else hashes)


def hashes_of(name: str) -> list[int]:
    """Return the hashes that a document may have, if the user knows it by this name."""
    return [_hash("id", name), _hash("url", plain_url(name))]


def _hash(kind: str, name: str) -> int:
    return xxhash.xxh3_64_intdigest(f"{kind} {name}".encode(errors="backslashreplace"))
