"""Reads a `.json` file, which may be one value with its records inside, as pandas writes it."""

import re
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import IO, Any

import orjson

from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.formats.framing import Frames, JsonScanner, frames
from dataprep_assets.corpus.formats.json_layouts import RecordLayout, choose_layout
from dataprep_assets.corpus.formats.json_records import ADJACENT_OBJECTS, parse_frames
from dataprep_assets.corpus.formats.json_spans import JsonSpan, outline
from dataprep_assets.corpus.records import ID_FIELD, BadRecordError, Block, LazyBlock, is_needed
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Format

_HEAD_BYTES = 4096
# An array of objects is left to `frames`, which needs no copy of the file.
_MAY_WRAP = re.compile(rb'\{|\[\s*(null\s*,\s*)*+["\[]')
# A stray quote also runs strings, rows or an object's members together. See `_blocks` for the {"":.
_RUN_TOGETHER = re.compile(
    ADJACENT_OBJECTS.pattern
    + rb'|\A\{"":(\[?".*"\s*,\s*"|\[.*\]\s*,\s*\[|\{.*\}\s*,\s*"[^"]*"\s*:\s*\{)',
    re.S,
)
_MAX_BLOCK_RECORDS = 1 << 14

_Items = Iterator[bytes | None]
"""The bytes of each record's value. None stands for a value that is too large."""
_ToRecord = Callable[[Any], dict[str, Any]]
"""A function that makes a record of a parsed value."""


def json_blocks(
    chunks: Iterator[bytes],
    kind: Format,
    fields: Collection[str],
    others: Collection[str] | None,
    exact: bool,
) -> Iterator[LazyBlock]:
    """Yield the blocks of a file whose name does not promise one record a line.

    If the file is an object of columns, only `fields` and `others` are read. With `others` None,
    all columns are read.
    """
    with tempfile.SpooledTemporaryFile(4 * CHUNK) as copy:
        value, is_only_value = first_value(chunks, copy)
        inner_records = records_in(value, is_only_value, kind, fields, others) if value else None
        if inner_records:
            yield from _blocks(*inner_records)
            return
        copy.seek(0)
        for records in frames(chain(iter(partial(copy.read, CHUNK), b""), chunks)):
            yield partial(parse_frames, records, exact)


def first_value(chunks: Iterator[bytes], copy: IO[bytes]) -> tuple[JsonSpan | None, bool]:
    """Copy chunks until the first value has ended. Return it, and whether nothing follows it.

    The value is None if it is an array of objects, or no whole object or array.
    """
    head = b""
    while len(head) < _HEAD_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    copy.write(head)
    opening = head.removeprefix(BOM_UTF8).lstrip()
    if not _MAY_WRAP.match(opening):
        return None, False
    scanner, size, chunk = JsonScanner(is_array=False), 0, opening
    while len(pieces := scanner.split(chunk)) == 1:
        size += len(chunk)
        if not (chunk := next(chunks, b"")):
            return None, False
        copy.write(chunk)
    size += len(pieces[0])
    value = JsonSpan(copy, len(head) - len(opening), size, opening[: min(size, _HEAD_BYTES)])
    rest = chunk[len(pieces[0]) :]
    while not rest.strip():
        if not (rest := next(chunks, b"")):
            return value, True
        copy.write(rest)
    return value, False


def records_in(
    value: JsonSpan,
    is_only_value: bool,
    kind: Format,
    fields: Collection[str],
    others: Collection[str] | None = (),
) -> tuple[_Items, _ToRecord] | None:
    """Return the records inside a file's first value, or None if that value is itself a record."""
    # The id is left out, so that readers with and without it see the same documents.
    text = [field for field in fields if field != ID_FIELD] or [ID_FIELD]
    is_object = value.head.startswith(b"{")
    if not is_only_value:
        if is_object and (kind.json_field or kind.json_layout in ("columns", "index")):
            _require_record(value, text, kind)
        return None
    if kind.json_field and is_object:
        value = _field_of(value, kind.json_field)
    layout = RecordLayout("entries")
    if value.head.startswith(b"{"):
        layout = choose_layout(outline(value, text), text, kind.json_layout)
    if layout.kind == "document":
        if not kind.json_field:
            return None
        return iter([value.read()]), partial(_as_record, None)
    if layout.kind == "columns":
        return _columns(value, text, others)
    if layout.kind == "split":
        names = _column_names(_member(value, "columns"), text)
        return _items(_member(value, "data")), partial(_named_row, names)
    for name in layout.path:
        value = _member(value, name)
    first = next(
        (entry for _, entry in value.entries() if not entry.head.startswith(b"null")), None
    )
    of_objects = first and first.head.startswith(b"{")
    return _items(value), partial(_as_record, None if of_objects else text[0])


def _require_record(first: JsonSpan, text: Sequence[str], kind: Format) -> None:
    """Raise if the settings would read only inside the first of a file's several objects."""
    top = outline(first, [*text, kind.json_field or ""])
    has_field = bool(kind.json_field) and any(is_needed(n, [kind.json_field or ""]) for n in top)
    if has_field or (
        kind.json_layout and choose_layout(top, text, kind.json_layout).kind != "document"
    ):
        setting = "json_field" if has_field else "json_layout"
        raise RefusedError(
            f"{setting} is for a file of one JSON object, and this file has several. Give each "
            "object its own file, or name the file .jsonl if each line is one document."
        )


def _member(value: JsonSpan, name: str) -> JsonSpan:
    members = [member for key, member in value.entries() if key == name]
    if len(members) != 1:
        raise RefusedError(f'the JSON object has {len(members)} members named "{name}".')
    return members[0]


def _field_of(value: JsonSpan, path: str) -> JsonSpan:
    """Return the array or object that the `json_field` setting names."""
    rest = path
    while rest:
        names = [name or "" for name, _ in value.entries() if is_needed(name or "", [rest])]
        if not names:
            present = outline(value, []) if value.head.startswith(b"{") else []
            shown = ", ".join(ascii(name)[1:-1][:40] for name in list(present)[:12])
            raise RefusedError(f'json_field is "{path}", but the file has: {shown or "nothing"}.')
        name = max(names, key=len)
        value, rest = _member(value, name), rest[len(name) + 1 :]
        if not value.is_container:
            raise RefusedError(f'json_field is "{path}", but "{name}" is no array or object.')
    return value


def _items(value: JsonSpan) -> _Items:
    return (item.read() for _, item in value.entries())


def _columns(
    value: JsonSpan, text: Sequence[str], others: Collection[str] | None
) -> tuple[_Items, _ToRecord]:
    """Return the rows of an object of columns, which are read side by side."""
    columns: dict[str, JsonSpan] = {}
    for name, column in value.entries():
        if name is None or not (others is None or is_needed(name, [*text, *others, ID_FIELD])):
            continue
        if name in columns:
            raise RefusedError(f'the JSON object has two columns named "{name}".')
        if column.is_container:
            columns[name] = column
        elif is_needed(name, text):
            raise RefusedError(f'the file is read as columns, but "{name}" is a single value.')
    return _rows(columns), partial(_named_row, list(columns))


def _rows(columns: dict[str, JsonSpan]) -> _Items:
    for row, cells in enumerate(zip_longest(*(column.entries() for column in columns.values())), 1):
        if None in cells or len({label for label, _ in cells}) > 1:
            raise RefusedError(
                f"the columns {', '.join(columns)} do not have the same rows, from row {row:,} on."
            )
        values = [cell.read() for _, cell in cells]
        yield None if None in values else b"[%b]" % b",".join(filter(None, values))


def _column_names(columns: JsonSpan, text: Sequence[str]) -> list[str]:
    try:
        names = list(map(str, orjson.loads(columns.read() or b"")))
    except ValueError:
        raise RefusedError('invalid JSON in "columns".') from None
    for name in names:
        if is_needed(name, text) and names.count(name) > 1:
            raise RefusedError(f'the JSON object has two columns named "{name}".')
    return names


def _named_row(names: list[str], row: Any) -> dict[str, Any]:
    if not isinstance(row, list) or len(row) != len(names):
        raise BadRecordError(f"the row is not an array of {len(names)} values, one a column")
    return dict(zip(names, row, strict=True))


def _as_record(field: str | None, value: Any) -> dict[str, Any]:
    """Make a record of a value. With `field`, a bare value is its text, and an array is a row."""
    if isinstance(value, dict):
        return value
    if field is None:
        raise BadRecordError("the record is not a JSON object")
    if isinstance(value, list):
        return {str(number): cell for number, cell in enumerate(value)}
    return {field: value}


def _blocks(items: _Items, to_record: _ToRecord) -> Iterator[LazyBlock]:
    first, size = 1, 0
    records: list[bytes | None] = []
    for item in items:
        # Wrapped in an object, a value of any type can be parsed or rejected like a JSONL line.
        records.append(None if item is None else b'{"":%b}' % item)
        size += len(item or b"")
        if size >= CHUNK or len(records) == _MAX_BLOCK_RECORDS:
            yield partial(_parse, Frames(first, records, by_line=False), to_record)
            first, size, records = first + len(records), 0, []
    if records:
        yield partial(_parse, Frames(first, records, by_line=False), to_record)


def _parse(records: Frames[bytes], to_record: _ToRecord) -> Block:
    parsed = parse_frames(records, exact=True, run_together=_RUN_TOGETHER)
    block = Block(rejects=parsed.rejects)
    for line, wrapper in zip(parsed.lines, parsed.records, strict=True):
        try:
            block.add(line, to_record(wrapper[""]))
        except BadRecordError as error:
            block.reject(line, error)
    return block
