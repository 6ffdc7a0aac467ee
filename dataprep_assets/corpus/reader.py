"""The one way to read a file's records."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from typing import BinaryIO

from dataprep_assets.corpus.decompress import chunks
from dataprep_assets.corpus.files import InputFile
from dataprep_assets.corpus.formats import Format
from dataprep_assets.corpus.framing import frames
from dataprep_assets.corpus.json_records import parse_frames
from dataprep_assets.corpus.records import Block, LazyBlock


def read_blocks(
    file: InputFile,
    fields: Collection[str],
    stripe: int = 0,
    stripes: int = 1,
    advance: Callable[[int], None] = lambda size: None,
) -> Iterator[Block]:
    """Blocks of about 1 MB: every `stripes`-th one, from the `stripe`-th.

    A compressed file has no place to start in the middle, so each stripe decompresses it all and
    parses its share. Of a table only `fields` are read. `advance` hears of the bytes passed.
    """
    passed = 0
    with file.location.open() as stream:
        for block in islice(_lazy_blocks(stream, file.format, fields), stripe, None, stripes):
            yield block()
            reached = max(passed, stream.tell() // stripes)
            advance(reached - passed)
            passed = reached
    advance(max(0, -(-file.stat.size // stripes) - passed))


def _lazy_blocks(stream: BinaryIO, kind: Format, fields: Collection[str]) -> Iterator[LazyBlock]:
    if kind.container == "json":
        for records in frames(chunks(stream, kind.compression)):
            yield partial(parse_frames, records)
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
