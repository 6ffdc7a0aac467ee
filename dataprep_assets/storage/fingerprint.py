"""128-bit hashes of content and of settings. They guard against accidents, not attackers."""

from collections.abc import Callable

import msgspec
import xxhash

from dataprep_assets.storage.inputs import InputFile, map_files
from dataprep_assets.storage.location import Location

_CHUNK = 4 << 20
_ENCODER = msgspec.json.Encoder(order="sorted")


def fingerprint(*values: object) -> str:
    """Hash plain JSON values. Make keys from named values, never from a dataclass's fields."""
    return xxhash.xxh3_128_hexdigest(_ENCODER.encode(values))


def fingerprint_file(
    file: Location | InputFile, advance: Callable[[int], None] = lambda size: None
) -> str:
    if isinstance(file, InputFile) and file.stat.size <= _CHUNK:
        return xxhash.xxh3_128_hexdigest(file.read())
    digest = xxhash.xxh3_128()
    with file.open() as stream:
        while chunk := stream.read(_CHUNK):
            digest.update(chunk)
            advance(len(chunk))
    return digest.hexdigest()


def fingerprint_bundle(bundle: InputFile, advance: Callable[[int], None]) -> str:
    """Hash the paths and the contents of a bundle's files, since a path is a document's id."""
    digests = map_files(fingerprint_file, bundle.members)
    advance(bundle.stat.size)
    return fingerprint([file.key for file in bundle.members], digests)
