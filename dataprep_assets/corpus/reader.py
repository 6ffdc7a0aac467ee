"""The one way to read a file's records."""

import io
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO, cast

from dataprep_assets.corpus.decompress import chunks
from dataprep_assets.corpus.files import InputFile
from dataprep_assets.corpus.formats import Format
from dataprep_assets.corpus.framing import frames
from dataprep_assets.corpus.json_records import parse_frames
from dataprep_assets.corpus.records import Block, LazyBlock
from dataprep_assets.errors import DataprepError, explain


class _Guarded(io.RawIOBase):
    """Keeps the storage's errors apart from the decoders', which raise OSError for bad content."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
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
) -> Iterator[Block]:
    """Blocks of about 1 MB: every `stripes`-th one, from the `stripe`-th.

    A compressed file has no place to start in the middle, so each stripe decompresses it all and
    parses its share. Of a table only `fields` are read; None asks for whole records, exactly as
    Python parses them. `advance` hears of the bytes passed.
    """
    passed = 0
    with file.location.open() as opened:
        stream = cast(BinaryIO, _Guarded(opened))
        for block in islice(_lazy_blocks(stream, file.format, fields), stripe, None, stripes):
            yield block()
            reached = max(passed, stream.tell() // stripes)
            advance(reached - passed)
            passed = reached
    advance(max(0, -(-file.stat.size // stripes) - passed))


def _lazy_blocks(
    stream: BinaryIO, kind: Format, fields: Collection[str] | None
) -> Iterator[LazyBlock]:
    if kind.container == "json":
        whole = fields is None
        for records in frames(chunks(stream, kind.compression), whole and kind.lines):
            yield partial(parse_frames, records, whole)
        return
    from dataprep_assets.corpus.table_records import table_blocks

    if kind.compression is None:
        yield from table_blocks(stream, kind.container, fields)
        return
    # Tables are read from their end, so a compressed one is unpacked first.
    with tempfile.TemporaryFile() as unpacked:
        unpacked.writelines(chunks(stream, kind.compression))
        unpacked.seek(0)
        yield from table_blocks(unpacked, kind.container, fields)
