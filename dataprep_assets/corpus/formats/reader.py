"""The one way to read a file's records."""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, cast

from dataprep_assets.corpus.formats.csv_records import csv_blocks
from dataprep_assets.corpus.formats.decompress import chunks, is_bare_table
from dataprep_assets.corpus.formats.framing import frames
from dataprep_assets.corpus.formats.image_records import image_blocks
from dataprep_assets.corpus.formats.json_files import json_blocks
from dataprep_assets.corpus.formats.json_records import parse_frames
from dataprep_assets.corpus.formats.line_records import line_blocks
from dataprep_assets.corpus.formats.stored_text import stored_blocks
from dataprep_assets.corpus.formats.whole_files import bundle_blocks
from dataprep_assets.corpus.records import TEXT_FIELD, Block, LazyBlock
from dataprep_assets.errors import DataprepError, FatalError, explain
from dataprep_assets.storage.columns import ColumnFile
from dataprep_assets.storage.inputs import Format, InputFile


class _GuardedStream(io.RawIOBase):
    """A stream that keeps storage errors apart from the OSError of a decoder given bad data."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except FatalError as error:
            raise FatalError(str(error)) from None
        except OSError as error:
            raise DataprepError(f"reading failed: {explain(error)}") from None

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@dataclass(frozen=True)
class Reading:
    """What a job wants of a file's records."""

    fields: Sequence[str] | None
    """The text fields, or None for whole records. They alone decide where the records are."""
    others: Sequence[str] = ()
    """Further fields. Only the named columns are read from a table."""
    exact: bool = False
    """Whether records must be as Python's parser gives them."""
    max_records: int = 0
    """The maximum number of records in a block, or 0 for no limit."""
    shared: bool = True
    """Whether several workers may share a large file."""
    skips_text: bool = False
    """Whether only `others` are needed, so that no page is extracted and no text column read."""
    all_fields: bool = False
    """Whether every column is needed, and not only the named ones."""

    optional: Sequence[str] = ()
    """Fields like `others`, but a value that cannot be read is null and does not reject its record.

    The jobs of a shared pass may differ only in these, so that each sees the same records.
    """
    stored: ColumnFile | None = None
    """The file's stored text, which is read in its place."""

    def __or__(self, other: "Reading") -> "Reading":
        """Return a reading that serves two jobs with the same text fields."""
        return replace(
            self,
            others=list(dict.fromkeys([*self.others, *other.others])),
            optional=list(dict.fromkeys([*self.optional, *other.optional])),
            exact=self.exact or other.exact,
            skips_text=self.skips_text and other.skips_text,
            all_fields=self.all_fields or other.all_fields,
        )

    @property
    def columns(self) -> list[str] | None:
        if self.fields is None or self.all_fields:
            return None
        return [*(() if self.skips_text else self.fields), *self.others]

    @property
    def wants_text(self) -> bool:
        return not self.skips_text or TEXT_FIELD in self.others


def read_blocks(
    file: InputFile,
    reading: Reading,
    stripe: int = 0,
    stripes: int = 1,
    advance: Callable[[int], None] = lambda size: None,
) -> Iterator[Block]:
    """Yield blocks of about 1 MB: every `stripes`-th, from the `stripe`-th.

    Each stripe finds all the blocks, and parses its share. `advance` receives the bytes read.
    """
    reported = 0
    with _positioned_blocks(file, reading) as blocks:
        wanted = _split_blocks(blocks, reading.max_records) if reading.max_records else blocks
        for lazy, position in islice(wanted, stripe, None, stripes):
            block = lazy()
            block.source = file
            yield block
            reached = max(reported, position // stripes)
            advance(reached - reported)
            reported = reached
    advance(max(0, -(-file.stat.size // stripes) - reported))


def unparsed_blocks(
    file: InputFile, reading: Reading, advance: Callable[[int], None]
) -> Iterator[LazyBlock]:
    """Yield every block unparsed. Those of a compressed stream can be sent to other workers."""
    reported = 0
    with _positioned_blocks(file, reading) as blocks:
        for lazy, position in blocks:
            yield lazy
            advance(position - reported)
            reported = position
    advance(file.stat.size - reported)


def is_compressed_stream(file: InputFile) -> bool:
    streams = ("json", "lines", "csv", "warc")
    return bool(file.format.compression) and file.format.container in streams


@contextmanager
def _positioned_blocks(
    file: InputFile, reading: Reading
) -> Iterator[Iterator[tuple[LazyBlock, int]]]:
    """Open a file, and give each block with the file position at which it ends."""
    if reading.stored:
        yield stored_blocks(reading.stored, file.stat.size)
        return
    if file.members:
        yield bundle_blocks(file, reading.wants_text)
        return
    with file.open() as opened:
        stream = cast(BinaryIO, _GuardedStream(opened))
        yield ((lazy, stream.tell()) for lazy in _lazy_blocks(stream, file.format, reading))


def _split_blocks(
    blocks: Iterator[tuple[LazyBlock, int]], max_records: int
) -> Iterator[tuple[LazyBlock, int]]:
    """Split blocks to a limited number of records, and estimate where each ends in the file."""
    before = 0
    for lazy, position in blocks:
        whole = lazy()
        count = max(1, len(whole.lines))
        for start in range(0, count, max_records):
            part = slice(start, start + max_records)
            left_out = () if start else (whole.rejects, whole.skipped)
            piece = partial(Block, whole.lines[part], whole.records[part], *left_out)
            yield piece, before + (position - before) * min(count, part.stop) // count
        before = position


def _lazy_blocks(stream: BinaryIO, kind: Format, reading: Reading) -> Iterator[LazyBlock]:
    fields, content = reading.fields, chunks(stream, kind.compression)
    match kind.container:
        case "json" if fields and not kind.lines:
            others = None if reading.all_fields else [*reading.others, *reading.optional]
            return json_blocks(content, kind, fields, others, reading.exact)
        case "json":
            framed = frames(content, fields is None and kind.lines)
            return (partial(parse_frames, batch, reading.exact, fields is None) for batch in framed)
        case "lines":
            return line_blocks(content, kind)
        case "csv":
            return csv_blocks(content, kind, fields or ())
        case "warc":
            from dataprep_assets.corpus.formats.warc.records import warc_blocks

            return warc_blocks(stream, kind, reading.wants_text)
        case "tar":
            return image_blocks(stream)
    return _table_blocks(stream, kind, reading)


def _table_blocks(stream: BinaryIO, kind: Format, reading: Reading) -> Iterator[LazyBlock]:
    from dataprep_assets.corpus.formats.table_records import table_blocks

    if kind.compression is None or is_bare_table(stream):
        yield from table_blocks(stream, kind.container, reading.columns, reading.optional)
        return
    # Tables are read from their end, so a compressed table is unpacked first.
    with tempfile.TemporaryFile() as unpacked:
        unpacked.writelines(chunks(stream, kind.compression))
        unpacked.seek(0)
        yield from table_blocks(unpacked, kind.container, reading.columns, reading.optional)
