"""Finds the records in a file that is one JSON object, or names the setting that is needed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dataprep_assets.corpus.formats.json_spans import OUTLINE_MEMBERS
from dataprep_assets.corpus.records import is_needed
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import JsonLayout

# pandas labels rows by their numbers, or by times in milliseconds.
_ROW_LABEL = re.compile(r"-?\d+(\.\d+)?")
_SPLIT_MEMBERS = {"name", "index", "data"}
_AS_DOCUMENT = "If the file is one document, set json_layout: document."


@dataclass(frozen=True)
class RecordLayout:
    kind: Literal["document", "columns", "entries", "split"]
    """With `entries`, each item of an array or each member of an object is a record."""
    path: tuple[str, ...] = ()
    """The names that lead to the value which holds the records."""


def choose_layout(
    top: dict[str, Any], fields: Sequence[str], given: JsonLayout | None
) -> RecordLayout:
    """Return the layout of an object, from its outline. Raise if it can be read in two ways."""
    if given == "document":
        return RecordLayout("document")
    columns = [top[name] for name in top if is_needed(name, fields)]
    nested = [column for column in columns if isinstance(column, list | dict)]
    if given == "columns" and nested:
        return RecordLayout("columns")
    if given == "index" and not columns:
        return RecordLayout("entries")
    lists = list(_record_lists(top, fields))
    if columns:
        return _layout_with_text(top, fields, lists)
    if isinstance(data := top.get("data"), list):
        if isinstance(top.get("columns"), list) and not isinstance(_first(data), dict):
            return RecordLayout("split")
        if top.keys() == _SPLIT_MEMBERS:
            return RecordLayout("entries", ("data",))
    if top and all(map(_ROW_LABEL.fullmatch, top)):
        return RecordLayout("entries")
    others = [(name,) for name, value in top.items() if isinstance(_first(value), dict)]
    keyed = [name for name, value in top.items() if _has_text(value, fields)]
    if lists and len({*lists, *others}) == 1 and not keyed and len(top) < OUTLINE_MEMBERS:
        return RecordLayout("entries", lists[0])
    if lists:
        raise RefusedError(
            "the file is one JSON object with several parts that may hold its documents "
            f"({_shown([*lists, *others, *((name,) for name in keyed)])}). Name one in the "
            f"corpus's settings, as in json_field: {'.'.join(lists[0])}."
        )
    if keyed:
        raise RefusedError(
            "the file is one JSON object whose members have the text. If each member is a "
            "document, set json_layout: index in the corpus's settings. If one member holds the "
            f"documents, name it, as in json_field: {keyed[0][:40]}."
        )
    return RecordLayout("document")


def _layout_with_text(
    top: dict[str, Any], fields: Sequence[str], lists: list[tuple[str, ...]]
) -> RecordLayout:
    """Return the layout of an object that itself has one of the text fields."""
    columns = {name: top[name] for name in top if is_needed(name, fields)}
    plain = [field for field in fields if not _holds_many(top, field)]
    if len(plain) == len(fields) and not lists:
        return RecordLayout("document")
    if not lists and all(
        isinstance(column, dict) and all(map(_ROW_LABEL.fullmatch, column))
        for column in columns.values()
    ):
        return RecordLayout("columns")
    if len(plain) == len(fields):
        raise RefusedError(
            f"the file is one JSON object with a text of its own, and more in {_shown(lists)}. If "
            f"those are the documents, set json_field: {'.'.join(lists[0])} in the corpus's "
            f"settings. {_AS_DOCUMENT}"
        )
    field = next(field for field in fields if field not in plain)
    name = next(name for name in columns if is_needed(name, [field]))
    setting = "json_layout: columns"
    if name != field and isinstance(columns[name], dict):
        setting = f"json_field: {name} and text: {field.removeprefix(f'{name}.')}"
    elif name == field and isinstance(_first(columns[name]), dict):
        setting = f"json_field: {name}, with their own field as text,"
    raise RefusedError(
        f'the file is one JSON object, whose "{field}" holds several values. If each is a '
        f"document, set {setting} in the corpus's settings. {_AS_DOCUMENT}"
    )


def _holds_many(value: Any, path: str) -> bool:
    """Return whether a path leads through several items, or to an object that may be a column."""
    while True:
        if isinstance(value, list):
            if len(value) != 1:
                return len(value) > 1
            value = value[0]
        elif not isinstance(value, dict):
            return False
        elif not path:
            return True
        else:
            head, _, path = (path, "", "") if path in value else path.partition(".")
            if head not in value:
                return any(_ROW_LABEL.fullmatch(name) for name in value)
            value = value[head]


def _record_lists(
    value: dict[str, Any], fields: Sequence[str], path: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    """Yield the paths of the arrays whose objects have a text field."""
    for name, member in value.items():
        if isinstance(member, list) and any(_has_text(item, fields) for item in member):
            yield (*path, name)
        elif isinstance(member, dict) and len(path) < 2:
            yield from _record_lists(member, fields, (*path, name))


def _has_text(value: Any, fields: Sequence[str]) -> bool:
    return isinstance(value, dict) and any(is_needed(name, fields) for name in value)


def _first(value: Any) -> Any:
    """Return the first item that is not null, if the value is an array."""
    return next((item for item in value if item is not None), None) if type(value) is list else None


def _shown(paths: list[tuple[str, ...]]) -> str:
    return ", ".join(ascii(".".join(path))[1:-1][:40] for path in list(dict.fromkeys(paths))[:8])
