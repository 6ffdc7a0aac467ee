"""Small typed JSON files that carry a format version, and a checksum of their own."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import xxhash

from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.storage.location import Location

FORMAT_VERSION = 2
"""The version of an output folder's format. Raising it needs an upgrade in `migrate`."""
DATA_VERSION = 1
"""The version inside token files, shards, entropies, models, image manifests and loader states.

It is part of their bytes and their ids, so it rises only when one of their layouts changes.
"""

T = TypeVar("T")

# The last field is a hash of all the bytes before it. Files for users have no such field.
_SEAL = re.compile(rb', "xxh3": "(.{16})"}\n\Z', re.DOTALL)


@dataclass(frozen=True)
class Versioned:
    """Reads only the version of a file."""

    format_version: int


def save(file: Location, value: object, *, durable: bool = True) -> None:
    """Write a dataclass as JSON, with the format version and a checksum."""
    start = _encoded(value, FORMAT_VERSION, 0).removesuffix(b"}")
    seal = b', "xxh3": "%b"}\n' % xxhash.xxh3_64_hexdigest(start).encode()
    file.write(start + seal, durable=durable)


def publish(file: Location, value: object, version: int, *, indent: int = 0) -> None:
    """Write a dataclass as JSON for users to read. Its checksum belongs in a receipt."""
    file.write(_encoded(value, version, indent) + b"\n")


def _encoded(value: object, version: int, indent: int) -> bytes:
    data = msgspec.json.encode({"format_version": version, **msgspec.to_builtins(value)})
    return msgspec.json.format(data, indent=indent)


def is_intact(file: Location) -> bool:
    """Return whether a file is there, has a checksum of its own, and matches it."""
    with suppress(FileNotFoundError):
        return _matches_seal(file.read()) is True
    return False


def _matches_seal(data: bytes) -> bool | None:
    seal = _SEAL.search(data, max(0, len(data) - 40))
    return seal and seal[1] == xxhash.xxh3_64_hexdigest(data[: seal.start()]).encode()


def load(file: Location, kind: type[T]) -> T:
    if _matches_seal(data := file.read()) is False:
        raise DamagedError(file.url, "its checksum is not its content's")
    try:
        fields = msgspec.json.decode(data, type=dict[str, object])
        version = fields.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DataprepError(
                f"{file.shown()} has format version {version}, and this dataprep reads "
                f"version {FORMAT_VERSION}. Upgrade dataprep."
            )
        if version not in range(1, FORMAT_VERSION + 1):
            raise DamagedError(file.url, "it names no format version")
        return msgspec.convert(fields, kind, str_keys=True)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(file.url, f"it cannot be parsed ({error})") from None


def count_json_lines(file: Location) -> int:
    """Return how many whole lines of JSON a file has. Raise if a line cannot be parsed."""
    with file.open() as lines:
        try:
            return sum(1 for line in lines if msgspec.json.decode(line) and line.endswith(b"\n"))
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise DamagedError(file.url, "it cannot be parsed") from None
