"""What the functions in `clean.python` and in a scorer's `python` take and return."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

__all__ = ["Document", "Drop"]


@dataclass
class Document:
    """One document. A function may change its text. Changes to the rest are not stored."""

    text: str
    id: str | None = None
    """The record's own id. A document that is a whole file has its path."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The whole record, as the input file has it."""
    messages: list[dict[str, str]] = field(default_factory=list)
    """For an instruct set, the `role` and the `content` of each part of the text."""

    def replace(self, *, text: str) -> "Document":
        """Return a copy with another text."""
        return dataclasses.replace(self, text=text)


@dataclass(frozen=True)
class Drop:
    """Leaves a document out of every dataset. Documents are counted by their reason."""

    reason: str
