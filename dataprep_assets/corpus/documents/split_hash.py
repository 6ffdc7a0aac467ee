"""The hash that decides whether a text is held out for validation."""

import xxhash

UNTRIMMED = "hash before trimming"
"""The field of a stored text that has lost passages. It keeps the document on its side."""


def split_hash(text: str) -> int:
    """Hash a text without the white space around it, and with LF for each CRLF."""
    digest = xxhash.xxh3_128_digest(text.strip().replace("\r\n", "\n").encode())
    return int.from_bytes(digest[8:], "little")
