"""Tells a file's format from its name."""

from functools import lru_cache

from dataprep_assets.storage.inputs import Compression, Container, Format

KNOWN_KINDS = ".jsonl or .json (also as .zst, .gz, .bz2 or .xz), .parquet and .arrow"

_COMPRESSIONS: dict[str, Compression] = {
    "zst": "zstd",
    "zstd": "zstd",
    "gz": "gzip",
    "gzip": "gzip",
    "bz2": "bz2",
    "xz": "xz",
}
# These are read only as the codec inside a table, as in a.parquet.snappy.
_TABLE_CODECS = ("snappy", "snap", "sz", "lz4", "br", "brotli")
_CONTAINERS: dict[str, Container] = {
    "jsonl": "json",
    "ndjson": "json",
    "json": "json",
    "parquet": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "feather": "arrow",
}


def output_stem(path: str) -> str:
    """Strip .jsonl from a.jsonl. Leave a.json and a.json.jsonl whole, to keep them distinct."""
    stem = path.removesuffix(".jsonl")
    return path if format_of(stem) else stem


def suffix_and_compression(name: str) -> tuple[str, Compression | None]:
    """Return a name's suffix in lower case and its compression: ("csv", "gzip") for a.CSV.gz."""
    suffixes = name.lower().split(".")[1:]
    if compression := _COMPRESSIONS.get(suffixes[-1]) if suffixes else None:
        suffixes.pop()
    return suffixes[-1] if suffixes else "", compression


def format_of(name: str) -> Format | None:
    return _format_with(*name.lower().split(".")[1:][-2:])


@lru_cache(maxsize=256)
def _format_with(*last_suffixes: str) -> Format | None:
    suffixes = list(last_suffixes)
    compression = _COMPRESSIONS.get(suffixes[-1]) if suffixes else None
    names_codec = bool(suffixes) and suffixes[-1] in _TABLE_CODECS
    if compression or names_codec:
        suffixes.pop()
    container = _CONTAINERS.get(suffixes[-1]) if suffixes else None
    if not container or (names_codec and container == "json"):
        return None
    return Format(container, compression, suffixes[-1] in ("jsonl", "ndjson"))
