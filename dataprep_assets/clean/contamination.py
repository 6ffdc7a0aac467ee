"""Finds one input file's documents that match an evaluation item."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from dataprep_assets.clean.ngram_index import NgramIndex
from dataprep_assets.corpus.documents import ID_FIELD, documents_of
from dataprep_assets.corpus.jobs import Output, Reading
from dataprep_assets.corpus.records import Block
from dataprep_assets.corpus.text import TextRule
from dataprep_assets.mixture.leak import Evaluation, Leak
from dataprep_assets.storage.location import Location

_SHOWN, _SHOWN_CHARACTERS = 10, 300

_index = lru_cache(maxsize=1)(NgramIndex.load)


@dataclass(frozen=True)
class Searched:
    leaks: int
    first: list[Leak]


@dataclass(frozen=True)
class SearchJob:
    index: Location
    digest: str
    rule: TextRule

    @property
    def reading(self) -> Reading:
        return Reading([*self.rule.fields, ID_FIELD])

    def convert(self, block: Block, first: bool) -> list[Leak]:
        documents = documents_of(block, self.rule)
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        matches = _index(self.index, self.digest).matches([one.text for one in documents])
        return [
            Leak(
                documents[number].line,
                documents[number].id or None,
                match.words,
                Evaluation(item.file, item.line, item.field, item.text[:_SHOWN_CHARACTERS]),
            )
            for number, match in sorted(matches.items())
            for item in [match.item]
        ]

    def write(self, converted: Iterator[list[Leak]], output: Output) -> Searched:
        count, first = 0, list[Leak]()
        with output("leaks").create() as stream:
            for leaks in converted:
                stream.write(msgspec.json.Encoder().encode_lines(leaks))
                count += len(leaks)
                first += leaks[: _SHOWN - len(first)]
        return Searched(count, first)
