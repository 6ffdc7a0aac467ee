"""Reads an HTTP response as a crawler stored it, whatever its headers claim."""

import io
import re
import zlib
from dataclasses import dataclass
from typing import Any

from fastwarc import stream_io

from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.pages.extract import MAX_PAGE_BYTES
from dataprep_assets.corpus.records import BadRecordError, SkippedError

Headers = dict[str, str]
"""Values by their names in lower case. Those of a repeated header are joined by commas."""

MAX_HEADER_BYTES = 1 << 20
TRUNCATED = "truncated page"
_HEAD = re.compile(
    rb"\s*+HTTP/[\d.]++[ \t]++(\d{3})[^\n]*+"
    rb"((?:\n(?![ \t\r]*+\n|<)[^\n]*+)*+)(?:\n[ \t\r]*+\n|\n|\Z)"
)
_FOLD = re.compile(r"\r?\n[ \t]++(?![\w-]++:)")
_RANGE = re.compile(r"bytes 0-(\d{1,18})/(\d{1,18})")
_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?+([0-9a-fA-F]{1,8})[ \t]*+(?:;[^\n]*+)?\r?(?:\n|\Z)")
_MAX_GZIP_MEMBERS = 100
_MAX_CODINGS = 4
_GZIP = b"\x1f\x8b"
_DECODERS: dict[str, Any] = {
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), lambda stream: _inflated(stream.read())),
    "br": stream_io.BrotliReader,
    "zstd": stream_io.ZstdReader,
}


def parse_headers(lines: str) -> Headers:
    values = dict[str, list[str]]()
    for line in _FOLD.sub(" ", lines).split("\n"):
        name, colon, value = line.partition(":")
        if colon:
            values.setdefault(name.strip().lower(), []).append(value.strip())
    return {name: ", ".join(all_values) for name, all_values in values.items()}


@dataclass(frozen=True)
class Response:
    status: int
    headers: Headers
    stored_body: bytes

    @classmethod
    def parse(cls, message: bytes) -> "Response":
        head = _HEAD.match(message, 0, MAX_HEADER_BYTES)
        # A "100 Continue" or a proxy's "200 Connection established" may come first.
        while (
            head
            and head[1] < b"300"
            and (later := _HEAD.match(message, head.end(), MAX_HEADER_BYTES))
        ):
            head = later
        if head:
            return cls(int(head[1]), parse_headers(head[2].decode("latin1")), message[head.end() :])
        # The oldest servers send no headers, and some crawlers store none.
        if _is_markup(message):
            return cls(200, {}, message)
        raise BadRecordError("the response has no HTTP status line")

    def body(self) -> bytes:
        """Undo the body's codings, up to a byte past the limit of a page. Raise if it is cut."""
        get = self.headers.get
        body = _without_chunks(self.stored_body, "chunked" in get("transfer-encoding", "").lower())
        codings = f"{get('content-encoding', '')},{get('transfer-encoding', '')}".lower()
        known = [coding for coding in re.split(r"[\s,]+", codings) if coding in _DECODERS]
        for coding in reversed(known[-_MAX_CODINGS:]):
            try:
                body = _decoded(body, coding)
            except BadRecordError as error:
                raise SkippedError(TRUNCATED) if self._is_short() else error from None
        if body.startswith(_GZIP):
            body = _decoded(body, "gzip")
        if self._is_partial() or (self._is_short() and b"</html" not in body[-1000:].lower()):
            raise SkippedError(TRUNCATED)
        return body

    def _is_partial(self) -> bool:
        whole = _RANGE.fullmatch(self.headers.get("content-range", ""))
        return self.status == 206 and not (whole and int(whole[1]) + 1 == int(whole[2]))

    def _is_short(self) -> bool:
        """Return whether less arrived than was announced. Some crawlers drop a last line end."""
        length = self.headers.get("content-length", "").partition(",")[0]
        is_given = (
            length.isdecimal() and len(length) < 20 and "transfer-encoding" not in self.headers
        )
        return is_given and len(self.stored_body) + 4 < int(length)


def _without_chunks(body: bytes, is_announced: bool) -> bytes:
    """Join a body's chunks. Crawlers store joined ones under the header, and chunks without it."""
    parts, at = list[bytes](), 0
    while (line := _CHUNK_SIZE.match(body, at)) and (size := int(line[1], 16)):
        parts.append(body[line.end() : (at := line.end() + size)])
    if line and (is_announced or parts):
        return b"".join(parts)
    if parts and is_announced:
        raise SkippedError(TRUNCATED)
    return body


def _decoded(body: bytes, coding: str) -> bytes:
    if len(body) > MAX_PAGE_BYTES:
        return body
    try:
        reader, decoded = _DECODERS[coding](io.BytesIO(body)), io.BytesIO()
        while decoded.tell() <= MAX_PAGE_BYTES and decoded.write(reader.read(CHUNK >> 3)):
            pass
        return decoded.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        # Some crawlers store the decoded body under the original headers.
        if _is_markup(body):
            return body
        if isinstance(error, EOFError):
            raise SkippedError(TRUNCATED) from None
        raise BadRecordError(
            f"the page is cut short, or not {coding}, as it claims ({error})"
        ) from None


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
    return body[:2000].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
