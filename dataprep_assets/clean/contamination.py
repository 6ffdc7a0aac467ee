"""Finds one input file's documents that match an evaluation item."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from dataprep_assets.clean.ngram_index import NgramIndex
from dataprep_assets.corpus.jobs import Output, Reading
from dataprep_assets.corpus.records import BadRecordError, Block
from dataprep_assets.corpus.text import ID_FIELD, TextRule, record_id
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
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        texts, absent = [""] * len(block.records), Counter[str]()
        for number, record in enumerate(block.records):
            with suppress(BadRecordError):
                texts[number] = self.rule.text(record, absent)
        return [
            Leak(
                block.lines[number],
                record_id(block.records[number]).decode() or None,
                match.words,
                Evaluation(item.file, item.line, item.field, item.text[:_SHOWN_CHARACTERS]),
            )
            for number, match in sorted(_index(self.index, self.digest).matches(texts).items())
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
