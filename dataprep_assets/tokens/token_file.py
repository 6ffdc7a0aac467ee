"""The token file: one input file's ids, and a table of its documents.

Its sections, little-endian and unpadded:

    ids         uint16 or uint32: every document in turn, with its BOS and end-of-text
    checksums   a 64-bit XXH3 of each run of CHECKED ids, so that any range can be read safely
    documents   a DOCUMENT row each
    record ids  UTF-8, one after another
    footer      MAGIC, then as uint64 the version, bytes per id, ids, documents, record id bytes,
                and a 64-bit XXH3 of the documents and record ids
"""

import struct
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NoReturn

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.checksums import Writable
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import DATA_VERSION
from dataprep_assets.tokens.engines.libraries import Ids

MAGIC = b"DPTOKENS"
CHECKED = 1 << 16
DOCUMENT = np.dtype([("end", "<u8"), ("line", "<u8"), ("id_end", "<u8"), ("text_hash", "V16")])
TRAINED = np.uint32(1 << 31)
"""In an instruct set's token file, ids are uint32, and have this bit set if they are trained."""
SAMPLE = np.dtype(
    [("trained_tokens", "<u4"), ("turns", "<u4"), ("longest", "<u4"), ("prompt", "<u8", 2)]
)
"""A row of the table beside an instruct set's token file.

`longest` is the size of a pair's longer side, and otherwise the document's. `prompt` has two hashes
of the first user message. The first ignores all white space, and decides the validation split.
"""
IGNORED = -100
"""The label that PyTorch's and Hugging Face's losses leave out."""
_FEW_ROWS, _TABLE_CHUNK = 512, 8 << 20
_FOOTER = struct.Struct("<8s6Q")


@dataclass(frozen=True)
class TokenBatch:
    """A batch of documents. `end` and `id_end` count from the start of its ids and record ids."""

    ids: Ids
    table: NDArray[np.void]
    record_ids: bytes


@dataclass(frozen=True)
class Written:
    digest: str
    tokens: int
    documents: int


def write_token_file(file: Writable, width: int, batches: Iterable[TokenBatch]) -> Written:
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
        counts, table_digest = (width, tokens, documents, record_ids.tell()), xxhash.xxh3_64()
        for section in (checksums, table, record_ids):
            section.seek(0)
            while data := section.read(1 << 20):
                write(data)
                if section is not checksums:
                    table_digest.update(data)
        write(_FOOTER.pack(MAGIC, DATA_VERSION, *counts, table_digest.intdigest()))
    return Written(digest.hexdigest(), tokens, documents)


def text_hashes(table: NDArray[np.void]) -> NDArray[np.uint64]:
    """Return the hash of each document's text in a table, in two words."""
    return table["text_hash"].copy().view("<u8").reshape(-1, 2)


def plain_ids(ids: Ids) -> list[int]:
    """Return a token file's ids without the bit that an instruct set's have."""
    return list((ids & ~TRAINED).tolist())


def _checksums(data: memoryview, step: int) -> bytes:
    starts = range(0, len(data), step)
    return np.array([xxhash.xxh3_64_intdigest(data[i : i + step]) for i in starts], "<u8").tobytes()


@dataclass(frozen=True)
class TableRows:
    """The rows of adjacent documents, with the offsets that bound their ids and record ids."""

    table: NDArray[np.void]
    bounds: NDArray[np.int64]
    id_bounds: NDArray[np.int64]


@dataclass(frozen=True)
class TokenFile:
    location: Location
    width: int
    tokens: int
    documents: int

    def ids(self, start: int, stop: int) -> Ids:
        """Read the token ids from `start` up to `stop`, and verify their checksums."""
        first, last = start // CHECKED, -(-stop // CHECKED)
        count = min(last * CHECKED, self.tokens) - first * CHECKED
        data = self.location.read_range(first * CHECKED * self.width, count * self.width)
        stored = self.location.read_range(self.tokens * self.width + 8 * first, 8 * (last - first))
        computed = _checksums(memoryview(data), CHECKED * self.width)
        if len(data) != count * self.width or computed != stored:
            self._raise_damaged()
        skip = start - first * CHECKED
        return np.frombuffer(data, f"<u{self.width}")[skip : skip + stop - start]

    @property
    def _table_start(self) -> int:
        return self.tokens * self.width + 8 * -(-self.tokens // CHECKED)

    def read_table(self) -> NDArray[np.void]:
        """Read the whole table of documents, and verify its checksum."""
        data = memoryview(self.location.read_from(self._table_start))
        size = self.documents * DOCUMENT.itemsize
        if len(data) < size + _FOOTER.size:
            self._raise_damaged()
        *_, count, _, checksum = _FOOTER.unpack(data[-_FOOTER.size :])
        if xxhash.xxh3_64_intdigest(data[: -_FOOTER.size]) != checksum or count != self.documents:
            self._raise_damaged()
        return np.frombuffer(data[:size], DOCUMENT)

    def require_counts(self, size: int) -> None:
        """Raise unless the footer of the file, which has this size, has the expected counts."""
        footer = self.location.read_range(max(0, size - _FOOTER.size), _FOOTER.size)
        counts = _FOOTER.unpack(footer)[3:5] if len(footer) == _FOOTER.size else None
        if counts != (self.tokens, self.documents):
            raise DamagedError(self.location.url, "its counts are not the receipt's")

    def with_sound_table(self) -> "TokenFile":
        """Verify the table's checksum in bounded memory, for a caller that reads only some rows."""
        digest, at, footer = xxhash.xxh3_64(), self._table_start, b""
        while chunk := self.location.read_range(at, _TABLE_CHUNK):
            data, at = footer + chunk, at + len(chunk)
            digest.update(data[: -_FOOTER.size])
            footer = data[-_FOOTER.size :]
            if len(chunk) < _TABLE_CHUNK:
                break
        if len(footer) < _FOOTER.size or _FOOTER.unpack(footer)[-1] != digest.intdigest():
            self._raise_damaged()
        return self

    def rows(self, first: int, stop: int) -> "TableRows":
        before = min(first, 1)
        size = (stop - first + before) * DOCUMENT.itemsize
        start = self._table_start + (first - before) * DOCUMENT.itemsize
        data = self.location.read_range(start, size)
        if len(data) != size:
            self._raise_damaged()
        rows = np.frombuffer(data if before else bytes(DOCUMENT.itemsize) + data, DOCUMENT)
        return TableRows(rows[1:], rows["end"].astype(np.int64), rows["id_end"].astype(np.int64))

    def rows_between(self, start: int, stop: int) -> "TableRows":
        """Return the rows that overlap a range of tokens, without reading all of a large table."""
        first = self._rows_near(start)[0]
        rows = self.rows(first, self._rows_near(stop - 1)[1])
        bounds = rows.bounds
        if (np.diff(bounds) <= 0).any() or not bounds[0] <= start < stop <= bounds[-1]:
            self._raise_damaged()
        low, high = np.searchsorted(bounds, start, "right") - 1, np.searchsorted(bounds, stop)
        edges = slice(low, high + 1)
        return TableRows(rows.table[low:high], bounds[edges], rows.id_bounds[edges])

    def _rows_near(self, place: int) -> tuple[int, int]:
        """Return a short range of rows that includes the document at this token position."""
        low, high = 0, self.documents
        while high - low > _FEW_ROWS:
            middle = (low + high) // 2
            later = self.rows(middle, middle).bounds[0] <= place
            low, high = (middle, high) if later else (low, middle)
        return low, high

    def record_ids(self, rows: "TableRows") -> list[str]:
        start, bounds = self._table_start + self.documents * DOCUMENT.itemsize, rows.id_bounds
        data = self.location.read_range(start + int(bounds[0]), int(bounds[-1] - bounds[0]))
        return [data[a:b].decode(errors="replace") for a, b in pairwise(bounds - bounds[0])]

    def rows_with_id(self, wanted: bytes) -> list[int]:
        """Return the rows with this record id. Read the table only if the id's bytes occur."""
        data = self.location.read_from(self._table_start + self.documents * DOCUMENT.itemsize)
        if not wanted or wanted not in data[: -_FOOTER.size]:
            return []
        ends = self.read_table()["id_end"].astype(np.int64)
        same_length = np.flatnonzero(np.diff(ends, prepend=0) == len(wanted))
        places = zip(same_length.tolist(), ends[same_length].tolist(), strict=True)
        return [row for row, end in places if data[end - len(wanted) : end] == wanted]

    def _raise_damaged(self) -> NoReturn:
        raise DamagedError(self.location.url, "a part of it does not have its checksum")
