"""128-bit hashes of content and of settings. They guard against accidents, not attackers."""

from collections.abc import Callable

import msgspec
import xxhash

from dataprep_assets.storage.inputs import InputFile, map_files
from dataprep_assets.storage.location import Location

_CHUNK = 4 << 20


def fingerprint(*values: object) -> str:
    """Hash plain JSON values. Make keys from named values, never from a dataclass's fields."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(values, order="sorted"))


def fingerprint_file(
    file: Location | InputFile, advance: Callable[[int], None] = lambda size: None
) -> str:
    digest = xxhash.xxh3_128()
    with file.open() as stream:
        while chunk := stream.read(_CHUNK):
            digest.update(chunk)
            advance(len(chunk))
    return digest.hexdigest()


def fingerprint_bundle(bundle: InputFile, advance: Callable[[int], None]) -> str:
    """Hash the paths and the contents of a bundle's files, since a path is a document's id."""

    def digest_of(file: InputFile) -> str:
        is_small = file.stat.size <= _CHUNK
        return xxhash.xxh3_128_hexdigest(file.read()) if is_small else fingerprint_file(file)

    digests = map_files(digest_of, bundle.members)
    advance(bundle.stat.size)
    return fingerprint([file.key for file in bundle.members], digests)
