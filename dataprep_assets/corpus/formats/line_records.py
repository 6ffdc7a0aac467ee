"""`read_as: lines`: each line that is not blank is a record."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial

from dataprep_assets.corpus.decoding import decoded, text_lines
from dataprep_assets.corpus.formats.framing import Frames
from dataprep_assets.corpus.records import TEXT_FIELD, TOO_LARGE, BadRecordError, Block, LazyBlock
from dataprep_assets.storage.inputs import Format


def line_blocks(chunks: Iterator[bytes], kind: Format) -> Iterator[LazyBlock]:
    return (partial(_block, frames) for frames in text_lines(chunks, kind))


def _block(frames: Frames) -> Block:
    block = Block()
    for line, data in enumerate(frames.records, frames.first):
        try:
            if data is None:
                raise BadRecordError(TOO_LARGE)
            # Files that were joined with `cat` have a byte-order mark at each seam.
            if (text := data.removeprefix(BOM_UTF8)).strip():
                block.add(line, {TEXT_FIELD: decoded(text)})
        except BadRecordError as error:
            block.reject(line, error)
    return block
