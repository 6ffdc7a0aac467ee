"""Turns records into documents. Everything that reads a corpus's text does so through here."""

from itertools import islice

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.formats.stored_text import STORED_TEXT
from dataprep_assets.corpus.records import ID_FIELD, BadRecordError, Block
from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.storage.inputs import InputFile


def documents_of(block: Block, rule: TextRule) -> list[Document]:
    """Return a block's documents, empty ones too. A record without usable text is rejected."""
    if rule.stored:
        texts = (record.pop(STORED_TEXT) for record in block.records)
        rows = zip(texts, block.lines, block.records, strict=True)
        documents = [Document(text, text.encode(), line, record, ()) for text, line, record in rows]
        return rule.selector(block, documents, documents) if rule.selector else documents
    documents = originals = original_documents(block, rule)
    if rule.transform and originals:
        documents = rule.transform(block, originals)
        # The id of a whole file is its path, by which the accounts know it.
        if not (block.source and block.source.members):
            documents = [doc.with_id(rule.as_id(doc.record, ID_FIELD)) for doc in documents]
    return rule.selector(block, originals, documents) if rule.selector else documents


def nonempty_documents(block: Block, rule: TextRule) -> list[Document]:
    """Return a block's documents that have text, for a job that reports no bad records.

    A bad record is in no dataset, and its corpus's tokens report it.
    """
    documents = [document for document in documents_of(block, rule) if document.text]
    block.rejects.clear()
    return documents


def original_documents(block: Block, rule: TextRule) -> list[Document]:
    """Return a block's documents as the input has them. All jobs on the block share these."""

    def extract() -> tuple[list[Document], list[Reject]]:
        documents, bad = [], Block()
        for line, record in zip(block.lines, block.records, strict=True):
            try:
                documents.append(rule.document(line, record))
            except UnicodeEncodeError as error:
                code = f"U+{ord(error.object[error.start]):04X}"
                bad.reject(line, BadRecordError(f"the text has an unpaired surrogate ({code})"))
            except BadRecordError as error:
                bad.reject(line, error)
        return documents, bad.rejects

    documents, rejects = block.once((Document, rule.choices, rule.separator), extract)
    block.rejects += rejects
    return documents


def reading_of(rule: TextRule, *others: str) -> Reading:
    """Return what to read of a file for `documents_of`, with some further fields."""
    if rule.takes_whole_records:
        return Reading(None, exact=True)
    whole = bool(rule.transform and rule.transform.needs_whole_records)
    others += tuple(rule.selector.fields if rule.selector else ())
    return Reading(rule.fields, others, exact=whole, all_fields=whole, stored=rule.stored)


def unread_fields(file: InputFile, rule: TextRule, absent: set[str]) -> list[str]:
    """Return the fields of a file's first records that a misspelled text field may mean."""
    blocks = islice(read_blocks(file, Reading(rule.fields, all_fields=True)), 1)
    pairs = [pair for block in blocks for record in block.records for pair in record.items()]
    # A field that is there, though null, is spelled right.
    if absent <= {name for name, _ in pairs}:
        return []
    names = dict.fromkeys(n for n, value in pairs if isinstance(value, str | bytes | list | dict))
    return [name for name in names if name not in (ID_FIELD, *rule.fields)]
