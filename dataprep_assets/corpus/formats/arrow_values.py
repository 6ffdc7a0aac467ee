"""Turns the rows of an Arrow batch into plain Python values, whatever their types."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa


def holds_json(kind: Any) -> bool:
    """Return whether a type is the JSON extension type, or has it anywhere inside."""
    return any(isinstance(inner, pa.JsonType) for inner in _types_in(kind))


def repeats_values(kind: Any) -> bool:
    """Return whether a type stores a value once for many rows, which expand when they are read."""
    return any(
        isinstance(inner, pa.DictionaryType | pa.RunEndEncodedType) for inner in _types_in(kind)
    )


def shares_buffers(kind: Any) -> bool:
    """Return whether a slice of this type counts the bytes of rows outside the slice."""
    views = (pa.string_view(), pa.binary_view())
    return repeats_values(kind) or any(
        inner in views
        or isinstance(inner, pa.ListViewType | pa.LargeListViewType | pa.DenseUnionType)
        for inner in _types_in(kind)
    )


def _types_in(kind: Any) -> Iterator[Any]:
    yield kind
    if isinstance(kind, pa.BaseExtensionType):
        yield from _types_in(kind.storage_type)
    elif isinstance(kind, pa.DictionaryType):
        yield from _types_in(kind.value_type)
    else:
        for index in range(kind.num_fields):
            yield from _types_in(kind.field(index).type)


def plain_rows(batch: Any) -> list[dict[str, Any]]:
    """Return a batch's rows, with JSON values parsed. Raise ValueError for one that is invalid."""
    rows = list(batch.to_pylist(maps_as_pydicts="lossy"))
    for field, column in zip(batch.schema, batch.columns, strict=True):
        if holds_json(field.type):
            for row, scalar in zip(rows, column, strict=True):
                row[field.name] = _parsed(scalar)
    return rows


def _parsed(scalar: Any) -> Any:
    if scalar is None or not scalar.is_valid:
        return None
    if isinstance(scalar.type, pa.JsonType):
        return json.loads(scalar.as_py())
    if not holds_json(scalar.type):
        return scalar.as_py(maps_as_pydicts="lossy")
    if isinstance(scalar, pa.MapScalar):
        return {entry[0].as_py(): _parsed(entry[1]) for entry in scalar.values}
    if isinstance(scalar, pa.ListScalar):
        return [_parsed(item) for item in scalar.values]
    if isinstance(scalar, pa.StructScalar):
        return {name: _parsed(value) for name, value in scalar.items()}
    # Dictionaries, runs, unions and other extension types each wrap one value.
    return _parsed(scalar.value)


def text_size(value: Any) -> int:
    """Return the total length of the strings and bytes in a value."""
    if isinstance(value, dict | list):
        return sum(map(text_size, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str | bytes) else 0
