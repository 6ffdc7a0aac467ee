"""`read_as: lines`: each line that is not blank is a record."""

import string
from collections.abc import Iterator
from functools import partial
from itertools import chain

from dataprep_assets.corpus.decoding import check_decoded, file_text
from dataprep_assets.corpus.formats.framing import Frames, assemble_frames, refuse_misnamed
from dataprep_assets.corpus.records import TEXT_FIELD, TOO_LARGE, BadRecordError, Block, LazyBlock
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Format

BOM = "\ufeff"
"""Files that were joined with `cat` have a byte-order mark at the start of each part."""
_HEAD_CHARACTERS = 4096


def line_blocks(chunks: Iterator[bytes], kind: Format) -> Iterator[LazyBlock]:
    return (partial(_block, frames) for frames in text_lines(chunks, kind))


def text_lines(chunks: Iterator[bytes], kind: Format) -> Iterator[Frames[str]]:
    """Yield the lines of a text file. Raise if the file is not text."""
    refuse_misnamed(first_bytes := next(chunks, b""))
    texts = file_text(chain([first_bytes], chunks), kind.encoding, kind.container == "csv")
    first_text = next(texts, "")
    # NUL is valid UTF-8, so UTF-16 without a mark would pass as text. A few stray NULs are allowed.
    head = first_text[:_HEAD_CHARACTERS]
    if head.count("\0") > 2 + len(head) // 100:
        raise RefusedError(
            "the file is binary, or UTF-16 without a byte-order mark. Exclude it, save it "
            "as UTF-8, or set encoding: utf-16-le."
        )
    # Only LF ends a line: U+2028 and the like occur inside texts.
    pieces = (text.split("\n") for text in chain([first_text], texts))
    yield from assemble_frames(pieces, by_line=True)


def _block(frames: Frames[str]) -> Block:
    block = Block()
    for line, text in enumerate(frames.records, frames.first):
        try:
            if text is None:
                raise BadRecordError(TOO_LARGE)
            if (text := text.removeprefix(BOM)).strip(string.whitespace):
                check_decoded(text)
                block.add(line, {TEXT_FIELD: text})
        except BadRecordError as error:
            block.reject(line, error)
    return block
