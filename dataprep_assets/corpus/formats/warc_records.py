"""`read_as: warc`: HTML responses and WET conversions are records. A line is a record's number.

fastwarc takes a cut record for a whole one, and loses its place after a body that it cannot decode.
So each record is read raw and measured, and its HTTP message is decoded apart from the archive.
"""

import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, cast

from fastwarc import stream_io
from fastwarc.warc import ArchiveIterator, HeaderMap, WarcRecord

from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.formats.framing import refuse_misnamed
from dataprep_assets.corpus.pages.extract import MAX_PAGE_BYTES, PAGE_TOO_LARGE, page_text
from dataprep_assets.corpus.records import (
    ID_FIELD,
    TEXT_FIELD,
    BadRecordError,
    Block,
    LazyBlock,
    SkippedError,
)
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Format

_TRUNCATED = "the WARC file is truncated {}. Copy or download it again."
_HTML = ("text/html", "application/xhtml+xml")
_OTHER_RECORD_TYPES = ("warcinfo", "request", "metadata", "revisit", "resource", "continuation")
_HEADER_BYTES = 1 << 20
_MAX_GZIP_MEMBERS = 100
_GZIP = b"\x1f\x8b"
_DECODERS: dict[str, Any] = {
    "chunked": stream_io.ChunkedReader,
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), lambda stream: _inflated(stream.read())),
    "br": stream_io.BrotliReader,
    "zstd": stream_io.ZstdReader,
}


class _ArchiveStream:
    """The decompressed bytes of an archive, as the file that fastwarc reads."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk, self._position = chunks, io.BytesIO(), 0
        self.tail = b""

    def read(self, size: int = -1) -> bytes:
        if not (data := self._chunk.read(size)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
            data = self._chunk.read(size)
        if not self._position:
            refuse_misnamed(data, needs_utf8=True)
        self._position += len(data)
        self.tail = (self.tail + data[-4:])[-4:]
        return data

    def tell(self) -> int:
        return self._position


@dataclass(frozen=True)
class _RawRecord:
    line: int
    kind: str
    headers: HeaderMap
    content: bytes
    """The record's block, cut off one byte past the limit of a page."""


def warc_blocks(chunks: Iterator[bytes], kind: Format, with_text: bool) -> Iterator[LazyBlock]:
    records, size = list[_RawRecord](), 0
    for record in _raw_records(_ArchiveStream(chunks)):
        records.append(record)
        if (size := size + len(record.content) + 500) >= CHUNK:
            yield partial(_block, records, kind, with_text)
            records, size = [], 0
    yield partial(_block, records, kind, with_text)


def _raw_records(stream: _ArchiveStream) -> Iterator[_RawRecord]:
    line = length = 0
    try:
        archive = ArchiveIterator(
            cast(BinaryIO, stream),
            parse_http=False,
            stream_detect=False,
            max_header_len=_HEADER_BYTES,
        )
        for line, record in enumerate(archive, 1):
            length = record.content_length
            yield _raw_record(line, record)
    except OSError as error:
        problem = f"corrupt or truncated after record {line:,}" if line else "no WARC file"
        raise RefusedError(f"the file is {problem} ({error}).") from None
    if not length and not stream.tail.endswith((b"\r\n\r\n", b"\n\n")):
        raise RefusedError(_TRUNCATED.format(f"after {stream.tell():,} bytes"))


def _raw_record(line: int, record: WarcRecord) -> _RawRecord:
    kind, length = (record.headers.get("WARC-Type") or "").lower(), record.content_length
    is_wanted = kind in ("response", "conversion")
    content = record.reader.read(min(length, MAX_PAGE_BYTES + 1)) if is_wanted else b""
    rest = record.reader.consume() if len(content) < length else 0
    if len(content) + rest != length or "Content-Length" not in record.headers:
        raise RefusedError(_TRUNCATED.format(f"in record {line:,}"))
    return _RawRecord(line, kind, record.headers, content)


def _block(records: list[_RawRecord], kind: Format, with_text: bool) -> Block:
    block = Block()
    for record in records:
        try:
            text = _text(record, str(kind.extractor)) if with_text else ""
        except BadRecordError as error:
            block.reject(record.line, error)
            continue
        get = record.headers.get
        # wget follows an example in WARC 1.0, which has the address in angle brackets.
        url = (address := get("WARC-Target-URI")) and address.removeprefix("<").removesuffix(">")
        fields = {ID_FIELD: get("WARC-Record-ID"), "url": url, "date": get("WARC-Date")}
        block.add(record.line, {TEXT_FIELD: text, **fields})
    return block


def _text(record: _RawRecord, extractor: str) -> str:
    media_type = _media_type(record.headers.get("Content-Type"))
    if record.kind == "response" and media_type in ("application/http", ""):
        return _response_text(record, extractor)
    if record.kind != "conversion" or media_type not in ("text/plain", ""):
        known = record.kind in (*_OTHER_RECORD_TYPES, "response", "conversion")
        raise SkippedError(f"{record.kind if known else 'unknown'} record")
    if len(record.content) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)
    try:
        return record.content.decode()
    except UnicodeDecodeError:
        raise BadRecordError("invalid UTF-8") from None


def _response_text(record: _RawRecord, extractor: str) -> str:
    from resiliparse.parse.encoding import map_encoding_to_html5

    http = HeaderMap("latin1")
    try:
        body = record.content[http.parse(io.BytesIO(record.content)) :]
    except OSError as error:
        raise BadRecordError(f"the HTTP headers cannot be read ({error})") from None
    if not (http.status_line or "").startswith("HTTP/") or not isinstance(http.status_code, int):
        raise BadRecordError("the response has no HTTP status line")
    if not 200 <= http.status_code < 300:
        raise SkippedError(f"{min(http.status_code // 100, 9)}xx response")
    declared = http.get("Content-Type") or ""
    media_type = _media_type(record.headers.get("WARC-Identified-Payload-Type") or declared)
    starts_as_page = body[:200].lstrip().lower().startswith((b"<!doctype html", b"<html"))
    if media_type not in _HTML and (media_type or not starts_as_page):
        raise SkippedError("non-HTML response")
    if len(record.content) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)
    label = declared.lower().partition("charset=")[2].partition(";")[0].strip("\"' ")
    charset = map_encoding_to_html5(label, fallback_utf8=False)
    return page_text(_decoded_body(body, http), charset, extractor)


def _decoded_body(body: bytes, http: HeaderMap) -> bytes:
    """Undo a body's HTTP codings, up to a byte past the limit of a page."""
    codings = ",".join(
        http.get(header) or "" for header in ("Content-Encoding", "Transfer-Encoding")
    )
    for coding in reversed(codings.lower().replace(" ", "").split(",")):
        if coding not in _DECODERS or len(body) > MAX_PAGE_BYTES:
            continue
        try:
            reader, decoded = _DECODERS[coding](io.BytesIO(body)), io.BytesIO()
            while decoded.tell() <= MAX_PAGE_BYTES and decoded.write(reader.read(CHUNK >> 3)):
                pass
            body = decoded.getvalue()
        except (OSError, EOFError, zlib.error) as error:
            # Some crawlers store the decoded body under the original headers.
            if coding != "chunked" and not _is_markup(body):
                raise BadRecordError(f"the page is not {coding}, as it claims ({error})") from None
            if coding == "chunked" and _is_hexadecimal(body.partition(b"\r\n")[0]):
                raise BadRecordError("the page's HTTP chunks are cut short or corrupt") from None
    return body


def _inflated(body: bytes) -> io.BytesIO:
    """Inflate a body. Servers send gzip's header, zlib's or none, and may add stray bytes.

    The decoders of fastwarc and urllib3 return the start of a truncated body without an error.
    """
    decoded, is_gzip = io.BytesIO(), body.startswith(_GZIP)
    has_header = is_gzip or (body[:1] and body[0] & 15 == 8 and int.from_bytes(body[:2]) % 31 == 0)
    for _ in range(_MAX_GZIP_MEMBERS):
        inflater = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        decoded.write(inflater.decompress(body, MAX_PAGE_BYTES + 1))
        is_too_large = decoded.tell() > MAX_PAGE_BYTES
        if body and not (is_too_large or inflater.eof):
            raise EOFError("it is cut short")
        if is_too_large or not (is_gzip and (body := inflater.unused_data).startswith(_GZIP)):
            return io.BytesIO(decoded.getvalue())
    raise zlib.error(f"it has over {_MAX_GZIP_MEMBERS} members")


def _is_markup(body: bytes) -> bool:
    return body[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def _is_hexadecimal(line: bytes) -> bool:
    return bool(line) and not line.partition(b";")[0].strip(b"0123456789abcdefABCDEF ")


def _media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()
