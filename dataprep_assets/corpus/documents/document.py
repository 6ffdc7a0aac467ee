"""A document: the text of one record, with its line and its id."""

from typing import Any

import msgspec

from dataprep_assets.corpus.records import ID_FIELD

Messages = tuple[tuple[str, str], ...]
"""Each text of a conversation, with its role."""


def joined_messages(messages: Messages) -> str:
    """Return a conversation as one text. It is never empty, since it may still be a sample."""
    return "\n\n".join(text for _, text in messages if text) or "\n"


class Document(msgspec.Struct, frozen=True, gc=False):
    """One record's text. It is a Struct since a frozen dataclass is much slower to make."""

    text: str
    utf8: bytes
    line: int
    record: dict[str, Any]
    absent_fields: tuple[str, ...]
    """The text fields that the record lacks, though it has other text fields."""
    messages: Messages = ()
    """The parts of the text, if the record is a conversation."""

    @property
    def id(self) -> str:
        """Return the record's own id, or an empty string if it has none."""
        value = self.record.get(ID_FIELD)
        if value is None or isinstance(value, list | dict):
            return ""
        return str(value).encode(errors="backslashreplace").decode()

    def with_id(self, value: Any) -> "Document":
        if value is self.record.get(ID_FIELD):
            return self
        return msgspec.structs.replace(self, record=self.record | {ID_FIELD: value})

    def with_text(self, text: str) -> "Document":
        if text is self.text:
            return self
        return Document(
            text, text.encode(), self.line, self.record, self.absent_fields, self.messages
        )
