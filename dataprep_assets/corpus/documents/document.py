"""Turns records into documents. Everything that reads a corpus's text does so through here."""

from itertools import islice
from typing import Any

import msgspec

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.records import ID_FIELD, BadRecordError, Block
from dataprep_assets.storage.inputs import InputFile


class Document(msgspec.Struct, frozen=True, gc=False):
    """One record's text. It is a Struct since a frozen dataclass is much slower to make."""

    text: str
    utf8: bytes
    line: int
    record: dict[str, Any]
    absent_fields: tuple[str, ...]
    """The text fields that the record lacks, though it has other text fields."""

    @property
    def id(self) -> str:
        """Return the record's own id, or an empty string if it has none."""
        value = self.record.get(ID_FIELD)
        if value is None or isinstance(value, list | dict):
            return ""
        return str(value).encode(errors="backslashreplace").decode()

    def with_text(self, text: str) -> "Document":
        if text is self.text:
            return self
        return Document(text, text.encode(), self.line, self.record, self.absent_fields)


def documents_of(block: Block, rule: TextRule) -> list[Document]:
    """Return a block's documents, empty ones too. A record without usable text is rejected."""
    documents = []
    for line, record in zip(block.lines, block.records, strict=True):
        try:
            text, absent_fields = rule.extract(record)
            documents.append(Document(text, _utf8(text), line, record, absent_fields))
        except BadRecordError as error:
            block.reject(line, error)
    if not rule.transform or not documents:
        return documents
    documents = rule.transform(block, documents)
    # The id of a whole file is its path, by which the accounts know it.
    for record in () if block.source and block.source.members else block.records:
        if ID_FIELD in record:
            record[ID_FIELD] = rule.as_id(record, ID_FIELD)
    return documents


def reading_of(rule: TextRule, *others: str) -> Reading:
    """Return what to read of a file for `documents_of`, with some further fields."""
    if rule.takes_whole_records:
        return Reading(None, exact=True)
    if not rule.transform:
        return Reading(rule.fields, others)
    whole = rule.transform.needs_whole_records
    return Reading(rule.fields, (*others, *rule.transform.fields), exact=whole, all_fields=whole)


def unread_fields(file: InputFile, rule: TextRule, absent: set[str]) -> list[str]:
    """Return the fields of a file's first records that some absent text fields may stand for."""
    blocks = islice(read_blocks(file, Reading(rule.fields, all_fields=True)), 1)
    pairs = [pair for block in blocks for record in block.records for pair in record.items()]
    # A field that is there, though null, is spelled right.
    if absent <= {name for name, _ in pairs}:
        return []
    found = dict.fromkeys(n for n, value in pairs if isinstance(value, str | bytes | list | dict))
    return [name for name in found if name not in (ID_FIELD, *rule.fields)]


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise BadRecordError(
            f"the text has an unpaired surrogate (U+{ord(text[error.start]):04X})"
        ) from None
