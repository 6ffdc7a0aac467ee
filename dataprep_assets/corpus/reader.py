"""The one way to read a file's records."""

import io
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, cast

from dataprep_assets.corpus.formats.decompress import chunks, is_bare_table
from dataprep_assets.corpus.formats.framing import frames
from dataprep_assets.corpus.formats.image_records import image_blocks
from dataprep_assets.corpus.formats.json_files import json_blocks
from dataprep_assets.corpus.formats.json_records import parse_frames
from dataprep_assets.corpus.records import Block, LazyBlock
from dataprep_assets.errors import DataprepError, FatalError, explain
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


def read_blocks(
    file: InputFile,
    fields: Collection[str] | None,
    stripe: int = 0,
    stripes: int = 1,
    advance: Callable[[int], None] = lambda size: None,
    exact: bool = False,
    most_records: int = 0,
) -> Iterator[Block]:
    """Yield blocks of about 1 MB, or of `most_records`: every `stripes`-th, from the `stripe`-th.

    A compressed file cannot be entered in the middle, so each stripe decompresses all of it and
    parses its share. Only a table's `fields` are read, or all if that is None. With `exact`,
    records are as Python's parser gives them. `advance` receives the bytes read.
    """
    reported = 0
    with file.open() as opened:
        stream = cast(BinaryIO, _GuardedStream(opened))
        unparsed = _lazy_blocks(stream, file.format, fields, exact)
        blocks = ((lazy, stream.tell()) for lazy in unparsed)
        wanted = _split_blocks(blocks, most_records) if most_records else blocks
        for lazy, position in islice(wanted, stripe, None, stripes):
            block = lazy()
            block.file = file.key
            yield block
            reached = max(reported, position // stripes)
            advance(reached - reported)
            reported = reached
    advance(max(0, -(-file.stat.size // stripes) - reported))


def _split_blocks(
    blocks: Iterator[tuple[LazyBlock, int]], most: int
) -> Iterator[tuple[LazyBlock, int]]:
    """Split blocks to a limited number of records, and estimate where each ends in the file."""
    before = 0
    for lazy, position in blocks:
        whole = lazy()
        count = max(1, len(whole.lines))
        for start in range(0, count, most):
            part = slice(start, start + most)
            rejects = [] if start else whole.rejects
            piece = partial(Block, whole.lines[part], whole.records[part], rejects)
            yield piece, before + (position - before) * min(count, part.stop) // count
        before = position


def _lazy_blocks(
    stream: BinaryIO, kind: Format, fields: Collection[str] | None, exact: bool
) -> Iterator[LazyBlock]:
    if kind.container == "json" and fields and not kind.lines:
        yield from json_blocks(chunks(stream, kind.compression), kind, fields, exact)
        return
    if kind.container == "json":
        for records in frames(chunks(stream, kind.compression), fields is None and kind.lines):
            yield partial(parse_frames, records, exact, keep=fields is None)
        return
    if kind.container == "tar":
        yield from image_blocks(stream)
        return
    from dataprep_assets.corpus.formats.table_records import table_blocks

    if kind.compression is None or is_bare_table(stream):
        yield from table_blocks(stream, kind.container, fields)
        return
    # Tables are read from their end, so a compressed table is unpacked first.
    with tempfile.TemporaryFile() as unpacked:
        unpacked.writelines(chunks(stream, kind.compression))
        unpacked.seek(0)
        yield from table_blocks(unpacked, kind.container, fields)
