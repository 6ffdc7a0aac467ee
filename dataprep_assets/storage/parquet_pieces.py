"""Joins small Parquet files into one without decoding them, so that all workers can encode it.

pyarrow cannot append row groups that are already encoded. Their pages hold no offsets, so joining
is copying the pages, and writing one footer with each group's offsets moved. The footer is a Thrift
struct in the compact protocol, which is read here without knowing most of its fields.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from dataprep_assets.storage.checksums import Writable

_MAGIC = b"PAR1"
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
Struct = dict[int, tuple[int, Any]]
"""Each field's type and value, by its id. A list's value is its items' type, and the items."""

# These are ids of fields in parquet.thrift. The last are in a column chunk's metadata.
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_COLUMNS, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_ORDINAL = 1, 3, 5, 7
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = 9, 11


def encode_piece(table: Any, **options: Any) -> bytes:
    """Return a table as a Parquet file. The options are those of pyarrow's ParquetWriter."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, write_page_index=False, **options) as writer:
        if len(table):
            writer.write_table(table)
    return bytes(sink.getvalue().to_pybytes())


class JoinedPieces:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._size = stream, stream.write(_MAGIC)
        self.groups: list[Struct] = []

    def add(self, piece: bytes) -> None:
        """Append the row groups of a piece."""
        (footer, end), shift = _footer_of(piece), self._size - len(_MAGIC)
        for group in footer[_FILE_GROUPS][1][1]:
            _move(group, [_GROUP_OFFSET], shift)
            group.pop(_GROUP_ORDINAL, None)
            for chunk in group[_GROUP_COLUMNS][1][1]:
                _move(chunk, [_CHUNK_OFFSET], shift)
                _move(chunk[_CHUNK_METADATA][1], _PAGE_OFFSETS, shift)
            self.groups.append(group)
        self._size += self._stream.write(memoryview(piece)[len(_MAGIC) : end])


@contextmanager
def joined_pieces(target: Writable, empty: bytes) -> Iterator[JoinedPieces]:
    """Write a file of pieces. `empty` is a piece without rows, and gives the file its metadata."""
    with target.create() as stream:
        yield (joined := JoinedPieces(stream))
        footer, groups = _footer_of(empty)[0], joined.groups
        footer[_FILE_ROWS] = _I64, sum(group[_GROUP_ROWS][1] for group in groups)
        footer[_FILE_GROUPS] = _LIST, (_STRUCT, groups)
        data = b"".join(_encoded(_STRUCT, footer))
        stream.write(data + len(data).to_bytes(4, "little") + _MAGIC)


def _footer_of(piece: bytes) -> tuple[Struct, int]:
    start = len(piece) - 8 - int.from_bytes(piece[-8:-4], "little")
    return _read(_STRUCT, io.BytesIO(piece[start:])), start


def _move(struct: Struct, fields: Iterable[int], shift: int) -> None:
    # An offset of 0 stands for none.
    struct |= {n: (_I64, struct[n][1] + shift) for n in fields if n in struct and struct[n][1]}


def _read(kind: int, data: BinaryIO) -> Any:
    if kind in (_I16, _I32, _I64):
        return (number := _read_varint(data)) >> 1 ^ -(number & 1)
    if kind == _LIST:
        size, inner = divmod(data.read(1)[0], 16)
        return inner, [
            _read(inner, data) for _ in range(_read_varint(data) if size == 15 else size)
        ]
    if kind == _STRUCT:
        struct, field = Struct(), 0
        while header := data.read(1)[0]:
            step, inner = divmod(header, 16)
            field = field + step if step else _read(_I16, data)
            # A boolean field has its value in its type.
            struct[field] = inner, None if inner in (_TRUE, _FALSE) else _read(inner, data)
        return struct
    # Parquet's footer has no sets or maps.
    return data.read(_read_varint(data) if kind == _BINARY else 8 if kind == _DOUBLE else 1)


def _read_varint(data: BinaryIO) -> int:
    byte = data.read(1)[0]
    return byte if byte < 128 else byte & 127 | _read_varint(data) << 7


def _encoded(kind: int, value: Any) -> Iterator[bytes]:
    if kind in (_I16, _I32, _I64):
        yield _varint(value << 1 ^ value >> 63)
    elif kind == _LIST:
        inner, items = value
        yield bytes([min(len(items), 15) << 4 | inner])
        yield _varint(len(items)) if len(items) >= 15 else b""
        for item in items:
            yield from _encoded(inner, item)
    elif kind == _STRUCT:
        before = 0
        for field, (inner, item) in value.items():
            step, before = field - before, field
            yield (
                bytes([step << 4 | inner])
                if 0 < step < 16
                else bytes([inner]) + _varint(field << 1)
            )
            if item is not None:
                yield from _encoded(inner, item)
        yield b"\0"
    else:
        yield _varint(len(value)) + value if kind == _BINARY else value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
