"""Takes a document's text from the fields of a record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import BadRecordError, Block, NoTextFieldError
from dataprep_assets.storage.columns import ColumnFile

DEFAULT_FIELDS = (("text",), ("content",))

_TYPE_NAMES = {dict: "an object", bool: "true or false", int: "a number", float: "a number"}


class Transform(Protocol):
    """Changes a block's documents before any reader sees them. It runs on the workers."""

    @property
    def needs_whole_records(self) -> bool: ...

    @property
    def may_redact(self) -> bool:
        """Return whether it may remove something from a text that `without_pii` would leave."""

    def without_pii(self, value: Any) -> Any:
        """Return a value from a record as it may be published beside the text."""

    def named_values(self) -> Mapping[str, object]: ...

    def __call__(self, block: Block, documents: list[Document]) -> list[Document]: ...


class Selector(Protocol):
    """Leaves out the documents that cleaning drops, for steps outside a dataset."""

    @property
    def fields(self) -> Sequence[str]:
        """Return the fields that it needs of a record, besides the text."""

    def __call__(
        self, block: Block, originals: list[Document], cleaned: list[Document]
    ) -> list[Document]:
        """Return those of the cleaned documents that stay, and skip the others in the block."""


@dataclass(frozen=True)
class TextRule:
    choices: tuple[tuple[str, ...], ...] = DEFAULT_FIELDS
    """Sets of fields to join. The first set that has a field in the record is used."""
    separator: str = "\n\n"
    transform: Transform | None = None
    selector: Selector | None = None
    stored: ColumnFile | None = None
    """The text that was stored of one file under this rule, which is read in place of the input."""
    takes_whole_records: ClassVar[bool] = False
    """Whether `document` needs each record as it is written, and not only `fields`."""

    @property
    def fields(self) -> list[str]:
        return [name for choice in self.choices for name in choice]

    @property
    def for_search(self) -> "TextRule":
        """Return the rule that gives all the text in which an evaluation item could be."""
        return self

    def named_values(self) -> dict[str, object]:
        """Return what a cache key needs of the rule."""
        transformed = self.transform.named_values() if self.transform else {}
        return {"text": self.choices, "separator": self.separator, **transformed}

    def document(self, line: int, record: dict[str, Any]) -> Document:
        """Return a record's document. This raises BadRecordError or UnicodeEncodeError."""
        text, absent_fields = self.extract(record)
        return Document(text, text.encode(), line, record, absent_fields)

    def extract(self, record: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
        """Return the record's text, and the chosen fields that it lacks.

        Null and empty parts add no separator.
        """
        for choice in self.choices:
            if len(choice) == 1 and type(whole := record.get(choice[0])) is str:
                return whole, ()
            parts: list[str] = []
            lacking = [name for name in choice if not _collect(record, name, name, parts)]
            if len(lacking) < len(choice):
                return self.separator.join(filter(None, parts)), tuple(lacking)
        raise self.no_text_error(record)

    def as_id(self, record: dict[str, Any], name: str) -> Any:
        """Return a field that names a document, or None if it holds what cleaning removes."""
        value, transform = record.get(name), self.transform
        if value is None or not transform:
            return value
        is_redacted = transform.may_redact and self.holds_text(name)
        return None if is_redacted or transform.without_pii(value) != value else value

    def holds_text(self, name: str) -> bool:
        """Return whether a record's field is one of the text fields, or has one inside it."""
        # The columns of a CSV file are found in any case.
        return any(
            f"{field}.".casefold().startswith(f"{name}.".casefold()) for field in self.fields
        )

    def no_text_error(self, record: dict[str, Any]) -> BadRecordError:
        if null := [name for name in self.fields if name in record]:
            return BadRecordError(f'no text: "{null[0]}" is null')
        wanted = " or ".join(f'"{name}"' for name in self.fields)
        present = ", ".join(ascii(name)[1:-1][:40] for name in list(record)[:12])
        return NoTextFieldError(f"no {wanted} field (found: {present or 'nothing'})")


def texts_at(record: dict[str, Any], field: str) -> list[str]:
    """Return the non-empty texts in a field, without joining them."""
    parts: list[str] = []
    _collect(record, field, field, parts)
    return list(filter(None, parts))


def _collect(value: Any, path: str, field: str, parts: list[str]) -> bool:
    """Add the strings at `path` to `parts`, entering lists. Return whether the path exists."""
    exists = False
    pending = [(value, path)]
    while pending:
        value, path = pending.pop()
        if isinstance(value, list):
            exists = exists or not value
            pending.extend((item, path) for item in reversed(value))
        elif path:
            if isinstance(value, dict):
                # A key that itself has a dot in it wins over a nested key.
                head, _, rest = (path, "", "") if path in value else path.partition(".")
                pending.append((value.get(head), rest))
        elif value is not None:
            parts.append(_as_text(value, field))
            exists = True
    return exists


def _as_text(value: Any, field: str) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, bytes):
        kind = _TYPE_NAMES.get(type(value), f"a {type(value).__name__}")
        problem = f'"{field}" holds {kind}, not text'
        if isinstance(value, dict) and "content" in value:
            problem += f". For the messages' text, name {field}.content"
        raise BadRecordError(problem)
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise BadRecordError(f'invalid UTF-8 in "{field}"') from None
