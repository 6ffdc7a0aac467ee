"""Reads the fields that identify a record, such as its URL or its source file's path."""

from collections.abc import Sequence
from typing import Any

PATH_FIELDS = ("path", "file_path", "max_stars_repo_path", "filename", "file_name", "metadata.path")
"""The fields in which source trees and datasets such as The Stack have a file's path."""


def value_at(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. A key with a dot in it wins over a nested one."""
    while isinstance(value, dict):
        if path in value or "." not in path:
            return value.get(path)
        head, _, path = path.partition(".")
        value = value.get(head)
    return None


def name_in(record: dict[str, Any], fields: Sequence[str]) -> str:
    """Return the first of these fields that holds a text or a number, or an empty string."""
    for field in fields:
        value = value_at(record, key_of_field(field, record))
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        # pandas makes floats of whole numbers, if one of them is missing.
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        if type(value) in (str, int) and (name := str(value).strip()):
            return name.encode(errors="replace").decode()
    return ""


def has_field(record: dict[str, Any], field: str) -> bool:
    """Return whether a record has a field, even if it is null."""
    parent, _, name = field.rpartition(".")
    above = value_at(record, parent) if parent else None
    return key_of_field(field, record) in record or (isinstance(above, dict) and name in above)


def path_in(record: dict[str, Any], fields: Sequence[str]) -> str:
    """Return a record's path, with plain slashes between its parts and none before them."""
    path = name_in(record, fields)
    path = path if "/" in path else path.replace("\\", "/")
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def key_of_field(field: str, record: dict[str, Any]) -> str:
    """Return the key that spells a field in any case, as a spreadsheet's header may."""
    alike = (key for key in record if str(key).casefold() == field.casefold())
    return field if field in record else next(alike, field)
