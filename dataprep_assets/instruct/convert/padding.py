"""Undoes what Arrow does to records of differing shapes, so that calls are trained as written.

A table has one type for each column. So every object gets the keys of all others, as nulls, a
whole number beside fractions becomes a float, and a date may become a timestamp.
"""

from datetime import date, datetime, time
from typing import Any

from dataprep_assets.instruct.convert.marks import Record


def restore_row(row: Record, schema: Any) -> Record:
    """Return a table's row as it was in JSON. Values of Arrow's JSON type keep their nulls."""
    import pyarrow as pa

    def restored(value: Any, kind: Any) -> Any:
        if isinstance(value, dict) and isinstance(kind, pa.Schema | pa.StructType):
            present = (field for field in kind if value.get(field.name) is not None)
            return {field.name: restored(value[field.name], field.type) for field in present}
        if isinstance(value, list) and hasattr(kind, "value_type"):
            return [restored(item, kind.value_type) for item in value]
        if isinstance(value, float) and pa.types.is_floating(kind):
            return _whole(value)
        if isinstance(value, datetime) and value.timetz() == time():
            return value.date().isoformat()
        return value.isoformat() if isinstance(value, date | time) else value

    record: Record = restored(row, schema)
    return record


def without_padding(value: Any) -> Any:
    """Return a record that `was_padded` without its nulls, and with whole floats as integers."""
    if isinstance(value, list):
        return list(map(without_padding, value))
    if isinstance(value, dict):
        return {key: without_padding(item) for key, item in value.items() if item is not None}
    return _whole(value) if isinstance(value, float) else value


def _whole(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def was_padded(record: Record) -> bool:
    """Return whether a JSON record shows that it was exported from a table.

    Only padding makes a tool's parameter null, or gives a call a null that its tool does not take.
    """
    tools = record.get("tools") or record.get("available_tools")
    messages = record.get("messages") or record.get("interactions")
    listed = messages if isinstance(messages, list) else []
    turns = [turn for turn in listed if isinstance(turn, dict) and "tool_calls" in turn]
    if not tools and not turns:
        return False
    parameters: dict[str, Any] = {}
    for function in _functions(tools):
        schema = function.get("parameters")
        if isinstance(schema, dict) and isinstance(declared := schema.get("properties"), dict):
            parameters[str(function.get("name"))] = declared
    if any(None in declared.values() for declared in parameters.values()):
        return True
    # A user's message has "tool_calls" only if a table gave every message the same keys.
    is_export = any(turn.get("role") == "user" for turn in turns)
    for function in (function for turn in turns for function in _functions(turn.get("tool_calls"))):
        if isinstance(arguments := function.get("arguments"), dict):
            nulls = {name for name, value in arguments.items() if value is None}
            declared = parameters.get(str(function.get("name")), nulls)
            if nulls and (is_export or not nulls.issubset(declared)):
                return True
    return False


def _functions(entries: Any) -> list[Record]:
    """Return the `function` of each tool or call in a list."""
    listed = entries if isinstance(entries, list) else []
    functions = (entry.get("function", entry) for entry in listed if isinstance(entry, dict))
    return [function for function in functions if isinstance(function, dict)]
