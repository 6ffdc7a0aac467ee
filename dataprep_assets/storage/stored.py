"""Small typed JSON files that carry a format version."""

from typing import TypeVar

import msgspec

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location

FORMAT_VERSION = 1

T = TypeVar("T")


def save(file: Location, value: object, *, indent: int = 0, durable: bool = True) -> None:
    """Write a dataclass as JSON, with the format version."""
    data = msgspec.json.encode({"format_version": FORMAT_VERSION, **msgspec.to_builtins(value)})
    file.write(msgspec.json.format(data, indent=indent) + b"\n", durable=durable)


def load(file: Location, kind: type[T]) -> T:
    try:
        fields = msgspec.json.decode(file.read(), type=dict[str, object])
        if (version := fields.get("format_version")) != FORMAT_VERSION:
            raise DataprepError(
                f"{file.shown()} has format version {version}, and this dataprep reads "
                f"version {FORMAT_VERSION}. Upgrade dataprep."
            )
        return msgspec.convert(fields, kind)
    except msgspec.DecodeError as error:
        raise DataprepError(
            f"{file.shown()} is damaged ({error}). Delete it and build again."
        ) from None
