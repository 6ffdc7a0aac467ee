"""Gives Arrow types to the values of a field, which JSON and CSV files do not declare."""

import json
import re
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

_MISFIT = (pa.ArrowException, OverflowError, ValueError, TypeError, RecursionError)
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none"}
# A leading zero or too many digits mark a code, such as a postcode, which must stay text.
_WHOLE = r"[+-]?(0|[1-9][0-9]{0,17})"
_EXACT_IN_FLOAT = 2**53
_SPELLINGS = {
    pa.int64(): re.compile(_WHOLE),
    pa.float64(): re.compile(rf"({_WHOLE}(\.[0-9]*)?|[+-]?\.[0-9]+)(e[+-]?[0-9]+)?"),
    pa.bool_(): re.compile("true|false"),
}


def typed_array(values: Sequence[Any], declared: Any = None) -> Any:
    """Return the values in their common type, or else as text. NaN counts as null."""
    # A threshold must be compared at the precision in which the table has stored the score.
    exact = declared if declared in (pa.float32(), pa.uint64()) else None
    kinds = set(map(type, values))
    with suppress(*_MISFIT):
        # Arrow would turn true into 1.0, and take a text among lists for a list of letters.
        if not any(kind in kinds for kind in (bool, str)) or len(kinds - {type(None)}) == 1:
            return pa.array(values, exact, from_pandas=True)
    return text_array(values)


def text_array(values: Iterable[Any]) -> Any:
    def as_text(value: Any) -> bytes:
        text = value if isinstance(value, str) else json.dumps(value, default=str)
        return text.encode(errors="backslashreplace")

    # Only NaN differs from itself.
    return pa.array([None if v is None or v != v else as_text(v) for v in values], pa.string())


def spelled_type(cells: Iterable[str | None]) -> Any:
    """Return the type that all the cells of a CSV column spell."""
    spelled = {cell.strip().lower() for cell in cells if cell} - _MISSING
    for kind, spelling in _SPELLINGS.items() if spelled else ():
        if all(map(spelling.fullmatch, spelled)):
            return kind
    return pa.string() if spelled else pa.null()


def is_respelled(cell: str | None) -> bool:
    """Return whether a cell spells a number, and that number would be written another way."""
    if not (text := (cell or "").strip()) or text.lower() in _MISSING:
        return False
    try:
        return text != str(int(text))
    except ValueError:
        with suppress(ValueError):
            return text not in (repr(number := float(text)), format(Decimal(repr(number)), "f"))
    return False


def spelled_number(text: str) -> int | float | None:
    """Return the number that a text spells, or None for no value. Raise ValueError otherwise."""
    if not (cell := text.strip().lower()) or cell in _MISSING:
        return None
    if "_" in cell or not cell.isascii():
        raise ValueError(text)
    return int(cell) if re.fullmatch(r"[+-]?0*[0-9]{1,18}", cell) else float(cell)


def is_no_number(value: Any) -> bool:
    """Return whether a value is a text that spells neither a number nor the lack of one."""
    try:
        _ = isinstance(value, str) and spelled_number(value)
    except ValueError:
        return True
    return False


def as_numbers(array: Any) -> Any:
    """Return a column of texts as the numbers that they spell."""
    numbers = [None if text is None else spelled_number(text) for text in array.to_pylist()]
    if not any(isinstance(number, float) for number in numbers):
        return pa.array(numbers, pa.int64())
    return pa.array([None if number is None else float(number) for number in numbers], pa.float64())


def is_too_wide_for_float(value: Any) -> bool:
    """Return whether a value is, or spells, a whole number that a float would round."""
    if isinstance(value, str) and re.fullmatch(_WHOLE, value.strip()):
        value = int(value)
    return isinstance(value, int) and _EXACT_IN_FLOAT < abs(value) < 2**64 and float(value) != value


def is_plain_text(value: Any) -> bool:
    return isinstance(value, str) and spelled_type([value]) == pa.string()


def common_type(types: Iterable[Any]) -> Any:
    """Return a type that holds the values of all these types, which is text at worst."""
    schemas = [pa.schema({"": kind}) for kind in {pa.null(), *types}]
    try:
        schemas.sort(key=str)
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except _MISFIT:
        return pa.string()


def storage_type(types: Set[Any]) -> Any:
    """Return the type in which Parquet loses nothing of blocks that have these types."""
    kind = common_type(types)
    # A float would round a long whole number, and Parquet has no object without members.
    would_round = pa.types.is_floating(kind) and any(map(pa.types.is_integer, types))
    return pa.string() if would_round or "struct<>" in str(kind) else kind


def as_type(array: Any, kind: Any) -> Any:
    """Convert part of a column to the type of the whole."""
    if array.type == kind:
        return array
    if kind == pa.null() or array.type == pa.null():
        return pa.nulls(len(array), kind)
    if kind == pa.string():
        return text_array(array.to_pylist())
    if array.type == pa.string() and kind in (*_SPELLINGS, pa.float32()):
        cells = (cell and cell.strip().lower().removeprefix("+") for cell in array.to_pylist())
        return pa.array([None if c in _MISSING or not c else c for c in cells], pa.string()).cast(
            kind
        )
    if array.type == pa.string() and pa.types.is_nested(kind):
        return pa.array([text and json.loads(text) for text in array.to_pylist()], kind)
    if pa.types.is_nested(kind):
        return pa.array(array.to_pylist(), kind)
    return array.cast(kind, safe=not pa.types.is_floating(kind))
