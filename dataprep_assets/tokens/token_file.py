"""The token file: one input file's ids, and a table of its documents.

Its sections, little-endian and unpadded:

    ids         uint16 or uint32: every document in turn, with its BOS and end-of-text
    checksums   a 64-bit XXH3 of each run of CHECKED ids, so that any range can be read safely
    documents   a DOCUMENT row each
    record ids  UTF-8, one after another
    footer      MAGIC, then as uint64 the version, bytes an id, ids, documents, record id bytes,
                and a 64-bit XXH3 of the documents and record ids
"""

import struct
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import FORMAT_VERSION
from dataprep_assets.tokens.engines import Ids

MAGIC = b"DPTOKENS"
CHECKED = 1 << 16
DOCUMENT = np.dtype([("end", "<u8"), ("line", "<u8"), ("id_end", "<u8"), ("text_hash", "V16")])
_FOOTER = struct.Struct("<8s6Q")


@dataclass(frozen=True)
class Documents:
    """Some documents. `end` and `id_end` count from the start of these ids and record ids."""

    ids: Ids
    table: NDArray[np.void]
    record_ids: bytes


@dataclass(frozen=True)
class Written:
    digest: str
    tokens: int
    documents: int


def write_token_file(file: Location, width: int, batches: Iterable[Documents]) -> Written:
    digest = xxhash.xxh3_128()
    tokens = documents = 0
    unchecked = b""
    step = CHECKED * width
    spool = partial(tempfile.SpooledTemporaryFile, 4 << 20)
    with file.create() as stream, spool() as checksums, spool() as table, spool() as record_ids:

        def write(data: bytes) -> None:
            stream.write(data)
            digest.update(data)

        for batch in batches:
            data = batch.ids.tobytes()
            write(data)
            unchecked += data
            whole = len(unchecked) - len(unchecked) % step
            checksums.write(_checksums(memoryview(unchecked)[:whole], step))
            unchecked = unchecked[whole:]
            rows = batch.table.copy()
            rows["end"] += tokens
            rows["id_end"] += record_ids.tell()
            table.write(rows.tobytes())
            record_ids.write(batch.record_ids)
            tokens += len(batch.ids)
            documents += len(rows)
        checksums.write(_checksums(memoryview(unchecked), step))
        counts, described = (width, tokens, documents, record_ids.tell()), xxhash.xxh3_64()
        for section in (checksums, table, record_ids):
            section.seek(0)
            while data := section.read(1 << 20):
                write(data)
                if section is not checksums:
                    described.update(data)
        write(_FOOTER.pack(MAGIC, FORMAT_VERSION, *counts, described.intdigest()))
    return Written(digest.hexdigest(), tokens, documents)


def _checksums(data: memoryview, step: int) -> bytes:
    starts = range(0, len(data), step)
    return np.array([xxhash.xxh3_64_intdigest(data[i : i + step]) for i in starts], "<u8").tobytes()


@dataclass(frozen=True)
class TokenFile:
    location: Location
    width: int
    tokens: int

    def ids(self, start: int, stop: int) -> Ids:
        first, last = start // CHECKED, -(-stop // CHECKED)
        count = min(last * CHECKED, self.tokens) - first * CHECKED
        data = self.location.read_range(first * CHECKED * self.width, count * self.width)
        stored = self.location.read_range(self.tokens * self.width + 8 * first, 8 * (last - first))
        found = _checksums(memoryview(data), CHECKED * self.width)
        if len(data) != count * self.width or found != stored:
            self._discard()
        skip = start - first * CHECKED
        return np.frombuffer(data, f"<u{self.width}")[skip : skip + stop - start]

    def documents(self) -> Documents:
        """The whole table and the record ids, without the ids."""
        start = self.tokens * self.width + 8 * -(-self.tokens // CHECKED)
        data = memoryview(self.location.read_from(start))
        if len(data) < _FOOTER.size:
            self._discard()
        *_, count, _, checksum = _FOOTER.unpack(data[-_FOOTER.size :])
        data, size = data[: -_FOOTER.size], count * DOCUMENT.itemsize
        if xxhash.xxh3_64_intdigest(data) != checksum or size > len(data):
            self._discard()
        table = np.frombuffer(data[:size], DOCUMENT)
        if (table["end"][-1] if count else 0) != self.tokens:
            self._discard()
        return Documents(np.empty(0, f"<u{self.width}"), table, bytes(data[size:]))

    def _discard(self) -> NoReturn:
        # It is only cache: without it, its input is tokenized again.
        self.location.remove()
        raise DataprepError(
            f"the token file {self.location.shown()} was damaged, and has been removed. "
            "Build again."
        )
