"""Partition keys: a file's path, in a form that Dagster's commands can take."""

import re
from urllib.parse import unquote

import xxhash

MAX_BYTES = 200

# Commas and "..." split Dagster's key lists and ranges, "|" and brackets its compound keys, and
# it strips spaces from the ends. Escaping "%" too keeps two paths from sharing a key.
_NEEDS_ESCAPE = re.compile(r"[%,|\[\]\x00-\x1f\x7f-\x9f\ud800-\udfff]|\.(?=\.\.)|\A[\s.]|\s\Z")


def partition_key(path: str) -> str:
    """Escape a path for Dagster, and shorten it with a hash if it is over MAX_BYTES."""
    key = _NEEDS_ESCAPE.sub(lambda match: _escape(match[0]), path)
    encoded = key.encode()
    if len(encoded) <= MAX_BYTES:
        return key
    # Escaping never produces "%~", so a shortened key cannot equal a whole one.
    head, tail = (part.decode(errors="ignore") for part in (encoded[:80], encoded[-80:]))
    return f"{head}%~{xxhash.xxh3_128_hexdigest(encoded)}~{tail}"


def _escape(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogateescape"))


def file_name(key: str) -> str:
    """Return the path that a key stands for, for people to read. A shortened key stays short."""
    return unquote(re.sub("%~[0-9a-f]{32}~", "\u2026", key))
