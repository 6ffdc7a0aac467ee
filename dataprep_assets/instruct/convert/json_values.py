"""Parses, writes and searches the JSON values of a record, which may also be given as strings."""

import json
from collections.abc import Iterator
from typing import Any


def parse_if_json(value: Any) -> Any:
    """Parse a string that holds a JSON list or object, and return any other value unchanged."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value)
    except ValueError:
        return value
    return parsed if isinstance(parsed, list | dict) else value


def json_or_text(text: str) -> Any:
    """Parse a text as any JSON value, or return it unchanged if it is not JSON."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def as_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def is_within(value: Any, container: Any) -> bool:
    """Return whether all texts of a JSON value occur in those of another, ignoring whitespace."""
    whole = "".join("".join(strings_in(container)).split())
    return all("".join(text.split()) in whole for text in strings_in(value, ("role", "from")))


def strings_in(value: Any, skipped_keys: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the texts anywhere in a JSON value, except under `type` and the `skipped_keys`."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "type" and key not in skipped_keys]
    if isinstance(value, list):
        for item in value:
            yield from strings_in(item, skipped_keys)
    elif isinstance(value, str) and value:
        yield value
