"""Reads enough of some documents for the user to recognise them. Nothing of it is stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.names import name_in
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import FilePass
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.search.query import excerpt_at
from dataprep_assets.storage.inputs import InputFile


@dataclass(frozen=True)
class Previews(FilePass[dict[int, str]]):
    """Gives the URL or the id, and the first words, of the documents on some lines of a file."""

    file: InputFile
    rule: TextRule
    url_fields: Sequence[str]
    lines: frozenset[int]

    @property
    def reading(self) -> Reading:
        return replace(reading_of(self.rule, ID_FIELD), optional=self.url_fields)

    def convert_block(self, block: Block, first: bool) -> list[tuple[int, str]]:
        block.source, previews, transform = self.file, [], self.rule.transform
        for document in (
            () if self.lines.isdisjoint(block.lines) else documents_of(block, self.rule)
        ):
            if document.line in self.lines:
                name = name_in(document.record, self.url_fields) or document.id
                # A document that one function drops keeps what a later one would remove.
                text = "" if transform and transform.may_redact else document.text
                words = [name, f"| {excerpt_at(text, 0, 20)}" if text else ""]
                previews.append((document.line, " ".join(filter(None, words))))
        return previews

    def store(self, blocks: Iterator[list[tuple[int, str]]], started: float) -> dict[int, str]:
        return dict(chain.from_iterable(blocks))
