"""Turns the bytes of a text file into UTF-8 with LF line ends."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

import webencodings

from dataprep_assets.corpus.formats.framing import Frames, line_frames, refuse_magic
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Format

_SET_ENCODING = "Save the file as UTF-8, or set encoding, as in encoding: windows-1252"


def decoded_chunks(chunks: Iterable[bytes], encoding: str, errors: str) -> Iterator[str]:
    """Decode by the byte-order mark, or else by `encoding`."""
    first = next(chunks := iter(chunks), b"")
    # Browsers know no UTF-32, so the library would take its mark for that of UTF-16.
    if first.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return codecs.iterdecode(chain([first], chunks), "utf-32", errors)
    codec = codecs.lookup("utf-32-le" if encoding == "utf-32" else encoding)
    named = webencodings.Encoding(codec.name, codec)
    texts: Iterator[str] = webencodings.iter_decode(chain([first], chunks), named, errors)[0]
    return texts


def as_utf8(
    chunks: Iterable[bytes], encoding: str | None, is_table: bool = False
) -> Iterator[bytes]:
    """Yield a file's text. A byte-order mark overrules `encoding`, and invalid bytes stay invalid.

    A carriage return by itself ends a line only in a file that starts with no other line end, or
    in a table whose first row ends so: Excel for Mac puts LF in the cells, and CR after the rows.
    """
    held, ends_in_cr = b"", None
    try:
        for text in decoded_chunks(chunks, encoding or "utf-8", "surrogateescape"):
            data = held + text.encode(errors="surrogateescape")
            data, held = (data[:-1], b"\r") if data.endswith(b"\r") else (data, b"")
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n")
            if ends_in_cr is None and (b"\n" in data or b"\r" in data):
                first, is_ended, _ = data.partition(b"\n")
                ends_in_cr = not is_ended or (is_table and b"\r" in first)
            yield data.replace(b"\r", b"\n") if ends_in_cr else data
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise RefusedError(f"the text cannot be decoded ({reason}). {_SET_ENCODING}.") from None
    yield held and b"\n"


def text_lines(chunks: Iterator[bytes], kind: Format) -> Iterator[Frames]:
    """Yield the lines of a file of records. Raise if it is no text."""
    content = as_utf8(chunks, kind.encoding, kind.container == "csv")

    def checked() -> Iterator[bytes]:
        for number, data in enumerate(filter(None, content)):
            if not number:
                refuse_magic(data)
            if not number and data.count(b"\0", 0, 4096) > 2 + len(data[:4096]) // 100:
                raise RefusedError(
                    "the file is binary, or UTF-16 without a byte-order mark. Exclude it, save it "
                    "as UTF-8, or set encoding: utf-16-le."
                )
            yield data

    return line_frames(checked())


def decoded(data: bytes) -> str:
    """Return a record's text, or raise if the file's encoding does not fit it."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise BadRecordError(
            f"byte 0x{data[error.start]:02x} is invalid in this encoding. {_SET_ENCODING}"
        ) from None
