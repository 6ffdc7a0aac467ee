"""Turns the bytes of a file into text."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import webencodings

from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.errors import RefusedError

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
"""Binary data has such characters, and text seldom does."""
_SET_ENCODING = "Save the file as UTF-8, or set encoding, as in encoding: windows-1252"
# Python's utf-32 needs a byte-order mark, which would have overruled the setting.
_CODECS = {"utf-32": "utf-32-le"}


def decode(chunks: Iterable[bytes], encoding: str, errors: str) -> Iterator[str]:
    """Decode chunks by their byte-order mark, or by `encoding` if they have none."""
    first = next(chunks := iter(chunks), b"")
    chunks = chain([first], chunks)
    # Browsers have no UTF-32, so webencodings would take its mark for that of UTF-16.
    if first.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return codecs.iterdecode(chunks, "utf-32", errors)
    codec = codecs.lookup(_CODECS.get(encoding, encoding))
    texts: Iterator[str]
    texts, _ = webencodings.iter_decode(chunks, webencodings.Encoding(codec.name, codec), errors)
    return texts


def file_text(chunks: Iterable[bytes], encoding: str | None, is_csv: bool = False) -> Iterator[str]:
    """Yield a file's text in chunks, with LF line ends.

    Invalid bytes become surrogates, so that `check_decoded` can reject only their own record.
    """
    # Files that are said to be ASCII often have some UTF-8 in them.
    encoding = "utf-8" if encoding in (None, "ascii") else str(encoding)
    try:
        yield from _with_lf_line_ends(decode(chunks, encoding, "surrogateescape"), is_csv)
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        raise RefusedError(f"the text cannot be decoded ({reason}). {_SET_ENCODING}.") from None


def _with_lf_line_ends(texts: Iterable[str], is_csv: bool) -> Iterator[str]:
    """Replace CRLF by LF, and also a lone CR if the file's lines end in CR.

    Python's universal newlines would also split a document at a stray CR inside it. Lines end in
    CR if the first chunk with a line end has no LF, or if a CSV file's first row ends in CR: Excel
    for Mac puts LF in the cells and CR after the rows.
    """
    pending_cr, ends_in_cr = False, None
    for text in texts:
        text = f"\r{text}" if pending_cr else text
        pending_cr = text.endswith("\r")
        if "\r" in text:
            text = text.removesuffix("\r").replace("\r\n", "\n")
        if ends_in_cr is None and ("\n" in text or "\r" in text):
            first_line, lf, _ = text.partition("\n")
            ends_in_cr = not lf or (is_csv and "\r" in first_line)
        yield text.replace("\r", "\n") if ends_in_cr else text
    if pending_cr:
        yield "\n"


def check_decoded(text: str) -> None:
    """Raise if a part of `file_text` has a byte that is invalid in the file's encoding."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) & 0xFF
        raise BadRecordError(
            f"byte 0x{byte:02x} is invalid in this encoding. {_SET_ENCODING}"
        ) from None
