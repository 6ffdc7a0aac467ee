"""128-bit hashes of content and of settings. They guard against accidents, not attackers."""

from collections.abc import Callable

import msgspec
import xxhash

from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location


def fingerprint(*values: object) -> str:
    """Hash plain JSON values. Make keys from named values, never from a dataclass's fields."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(values, order="sorted"))


def fingerprint_file(
    file: Location | InputFile, advance: Callable[[int], None] = lambda size: None
) -> str:
    digest = xxhash.xxh3_128()
    with file.open() as stream:
        while chunk := stream.read(4 << 20):
            digest.update(chunk)
            advance(len(chunk))
    return digest.hexdigest()
