"""`read_as: warc`: pages and WET conversions are records. A line is a record's number."""

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.formats.warc.framing import WITH_CONTENT, RawRecord, raw_records
from dataprep_assets.corpus.formats.warc.http import TRUNCATED, Response
from dataprep_assets.corpus.pages.charsets import page_html
from dataprep_assets.corpus.pages.extract import (
    MAX_PAGE_BYTES,
    PAGE_TOO_LARGE,
    is_other_format,
    page_text,
)
from dataprep_assets.corpus.records import (
    ID_FIELD,
    TEXT_FIELD,
    BadRecordError,
    Block,
    LazyBlock,
    SkippedError,
)
from dataprep_assets.storage.inputs import Format

_HTML = ("text/html", "application/xhtml+xml")
_VAGUE = (
    "",
    "text/plain",
    "text/xml",
    "application/xml",
    "application/octet-stream",
    "unknown/unknown",
)
"""Servers and detectors give these types to pages too."""
_MARKUP_PER_TEXT = 4
"""A block of pages is this much larger than one of text. Cleaning has a fixed cost for each
block, which would outweigh its work on the few documents in 1 MB of pages."""
_IDENTIFIED = "warc-identified-payload-type"
_OTHER_RECORD_TYPES = ("warcinfo", "request", "metadata", "revisit", "continuation")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]+")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_PAGE_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body|meta|title)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def warc_blocks(stream: BinaryIO, kind: Format, with_text: bool) -> Iterator[LazyBlock]:
    records, first, size = list[RawRecord](), 1, 0
    for record in raw_records(stream, kind.compression):
        records.append(record)
        is_text = record.headers.get("warc-type", "").lower() == "conversion"
        size += len(record.content) // (1 if is_text else _MARKUP_PER_TEXT) + 500
        if size >= CHUNK:
            yield partial(_block, records, first, kind, with_text)
            records, first, size = [], first + len(records), 0
    yield partial(_block, records, first, kind, with_text)


def _block(records: list[RawRecord], first: int, kind: Format, with_text: bool) -> Block:
    block = Block()
    for line, record in enumerate(records, first):
        try:
            if record.damage:
                raise BadRecordError(record.damage)
            text = _text(record, str(kind.extractor)) if with_text else ""
        except BadRecordError as error:
            block.reject(line, error)
            continue
        get = record.headers.get
        # wget follows an example in WARC 1.0, which has the address in angle brackets.
        url = (address := get("warc-target-uri")) and address.removeprefix("<").removesuffix(">")
        fields = {ID_FIELD: get("warc-record-id"), "url": url, "date": get("warc-date")}
        block.add(line, {TEXT_FIELD: text, **fields})
    return block


def _text(record: RawRecord, extractor: str) -> str:
    kind, declared = (
        record.headers.get(name, "").lower() for name in ("warc-type", "content-type")
    )
    if kind not in WITH_CONTENT:
        raise SkippedError(f"{kind if kind in _OTHER_RECORD_TYPES else 'unknown'} record")
    media_type = _media_type(declared)
    if kind == "conversion" and media_type in ("text/plain", ""):
        _require_whole(record)
        try:
            return record.content.decode()
        except UnicodeDecodeError:
            raise BadRecordError("invalid UTF-8") from None
    is_http = media_type == "application/http" or record.content.startswith(b"HTTP/")
    if not is_http:
        other = "DNS response" if media_type == "text/dns" else f"non-HTML {kind}"
        other = other if kind == "response" else f"{kind} record"
        response = Response(200, {"content-type": declared}, record.content)
        return _response_text(record, response, other, extractor)
    if not record.content:
        raise SkippedError("empty response")
    response = Response.parse(record.content)
    if not 200 <= response.status < 300:
        raise SkippedError(f"{response.status // 100}xx response")
    return _response_text(record, response, "non-HTML response", extractor)


def _response_text(record: RawRecord, response: Response, other: str, extractor: str) -> str:
    """Return the text of a response, or skip it as `other` if it is no page."""
    declared = response.headers.get("content-type", "")
    sent, identified = map(_media_type, (declared, record.headers.get(_IDENTIFIED, "")))
    is_html = identified in _HTML or (identified in _VAGUE and sent in _HTML)
    if not is_html and not (sent in (*_VAGUE, *_HTML) and _starts_as_page(response)):
        raise SkippedError(other)
    _require_whole(record)
    if len(body := response.body()) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)
    if not body.strip():
        raise SkippedError("empty response")
    charsets = _CHARSET.findall(declared)
    html = page_html(body, charsets[-1] if charsets else None)
    if is_other_format(html):
        raise SkippedError(other)
    return page_text(html, extractor)


def _starts_as_page(response: Response) -> bool:
    try:
        body = response.body()
    except BadRecordError:
        body = response.stored_body
    return bool(_PAGE_START.match(body, 0, 2000))


def _require_whole(record: RawRecord) -> None:
    # The first segment of a record is continued in other files.
    if "warc-truncated" in record.headers or "warc-segment-number" in record.headers:
        raise SkippedError(TRUNCATED)
    if len(record.content) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)


def _media_type(content_type: str) -> str:
    """Return the last type of a header, which counts if the header is repeated."""
    types = [_MEDIA_TYPE.search(part.partition(";")[0]) for part in content_type.lower().split(",")]
    return next((match[0] for match in reversed(types) if match), "")
