"""Reads the fields of a record that name it, such as the path of the file that it holds."""

from collections.abc import Sequence
from typing import Any

PATH_FIELDS = ("path", "file_path", "max_stars_repo_path", "filename", "file_name", "metadata.path")
"""Where source trees, The Stack and their like have a file's path."""


def value_at(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. A key with a dot in it wins over a nested one."""
    while isinstance(value, dict):
        if path in value or "." not in path:
            return value.get(path)
        head, _, path = path.partition(".")
        value = value.get(head)
    return None


def name_in(record: dict[str, Any], fields: Sequence[str]) -> str:
    """Return the first of these fields that holds a text or a whole number, or an empty string."""
    for field in fields:
        if type(value := value_at(record, field)) in (str, int) and (name := str(value).strip()):
            return name.encode(errors="replace").decode()
    return ""
