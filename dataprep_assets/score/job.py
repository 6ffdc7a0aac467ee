"""Scores the documents of one input file, and stores the scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dataprep_assets.corpus.documents.extraction import nonempty_documents, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.score.functions import PythonFunction, ScoreFunction
from dataprep_assets.storage.columns import (
    LINE,
    ArrowTable,
    in_groups,
    table_of,
    to_numpy,
    write_parquet,
)

SUFFIX, SCORE = "parquet", "score"
_STEPS = np.linspace(0, 1, 51)


@dataclass(frozen=True)
class ScoredFile:
    documents: int
    quantiles: list[float]
    """Evenly spaced estimates, from the lowest score to the highest."""
    hides_field: bool = False
    """Whether a record has a field with the scorer's name."""


def merged_scores(files: Sequence[ScoredFile], shares: Sequence[float] | Any) -> ScoredFile:
    """Return the summary of several files together, with its quantiles at these shares."""
    if not (files := [file for file in files if file.documents]):
        return ScoredFile(0, [])
    values = np.concatenate([file.quantiles for file in files])
    weights = np.repeat([file.documents for file in files], len(_STEPS))
    quantiles = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return ScoredFile(sum(file.documents for file in files), quantiles.tolist())


@dataclass(frozen=True)
class ScoreJob:
    rule: TextRule
    function: ScoreFunction
    name: str
    max_records: int = 0

    @property
    def reading(self) -> Reading:
        reading = reading_of(self.rule, ID_FIELD)
        reading = replace(reading, optional=[self.name], max_records=self.max_records)
        is_whole = isinstance(self.function, PythonFunction)
        return replace(reading, exact=True, all_fields=True) if is_whole else reading

    def convert(self, block: Block, first: bool) -> tuple[ArrowTable, bool]:
        documents = nonempty_documents(block, self.rule)
        assert block.source
        scores = self.function(block.source, documents) if documents else np.empty(0)
        lines = np.array([document.line for document in documents], np.int64)
        hides_field = any(self.name in document.record for document in documents)
        return table_of({LINE: lines, SCORE: scores}), hides_field

    def write(self, converted: Iterator[tuple[ArrowTable, bool]], output: Output) -> ScoredFile:
        groups, hides_field = [], False

        def tables() -> Iterator[ArrowTable]:
            nonlocal hides_field
            for table, hides in converted:
                hides_field |= hides
                yield table

        def noted() -> Iterator[ArrowTable]:
            for group in filter(len, in_groups(tables())):
                scores = np.nan_to_num(to_numpy(group[SCORE]))
                quantiles = np.quantile(scores, _STEPS, method="inverted_cdf")
                groups.append(ScoredFile(len(group), quantiles.tolist()))
                yield group

        write_parquet(output(SUFFIX), noted(), use_dictionary=False)
        return replace(merged_scores(groups, _STEPS), hides_field=hides_field)
