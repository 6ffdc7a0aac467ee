"""The hash that decides whether a text is held out for validation."""

import xxhash

UNTRIMMED = "hash before trimming"
"""The field with a trimmed document's earlier hash, so that it stays on its side of the split."""


def split_hash(text: str) -> int:
    """Hash a text without the white space around it, and with LF for each CRLF."""
    digest = xxhash.xxh3_128_digest(text.strip().replace("\r\n", "\n").encode())
    return int.from_bytes(digest[8:], "little")
