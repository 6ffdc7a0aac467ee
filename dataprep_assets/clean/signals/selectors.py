"""Applies a corpus's thresholds as its text is read, for the steps that are outside any dataset."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dataprep_assets.clean.filters.language import JUDGED_AS
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON
from dataprep_assets.clean.languages.published import Published, languages_of
from dataprep_assets.clean.signals.measure import Measurer
from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.thresholds import Signals, judge, thresholds_of
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import Block
from dataprep_assets.storage.columns import ColumnFile, table_of


@dataclass(frozen=True)
class ByStoredSignals:
    """Goes by a file's stored signals and drop tables, as entropies and scorers do."""

    signals: SignalFile
    drop_tables: Sequence[ColumnFile] = ()
    fields: Sequence[str] = ()

    def __call__(
        self, block: Block, originals: list[Document], cleaned: list[Document]
    ) -> list[Document]:
        documents = [document for document in cleaned if document.text]
        lines = np.array([document.line for document in documents], np.int64)
        dropped = np.zeros(len(lines), np.bool_)
        for places, signals in self.signals.runs(lines):
            dropped[places] = judge(self.signals.thresholds, signals).codes > 0
        for places, _ in (run for table in self.drop_tables for run in table.runs(lines, [])):
            dropped[places] = True
        return _without(block, documents, dropped)


@dataclass(frozen=True)
class ByMeasuring:
    """Measures the documents itself, as an estimate does before anything is built."""

    measurer: Measurer
    published: Mapping[str, Published]

    @property
    def fields(self) -> Sequence[str]:
        return self.measurer.fields

    def __call__(
        self, block: Block, originals: list[Document], cleaned: list[Document]
    ) -> list[Document]:
        if not (documents := [document for document in cleaned if document.text]):
            return []
        lines, settings = {document.line for document in documents}, self.measurer.settings
        columns = self.measurer.measure(block, [doc for doc in originals if doc.line in lines])
        label = columns.get("language_label", [""])[0]
        languages = languages_of(columns.get(JUDGED_AS, ()), self.published, label)
        reasons = set(columns.get(FUNCTION_REASON, ())) - {""}
        thresholds = thresholds_of(settings, reasons, languages)
        return _without(
            block, documents, judge(thresholds, Signals(table_of(columns), settings)).codes
        )


def _without(block: Block, documents: list[Document], dropped: Iterable[object]) -> list[Document]:
    kept = []
    for document, is_dropped in zip(documents, dropped, strict=True):
        if is_dropped:
            block.skip(document.line, "filtered document")
        else:
            kept.append(document)
    return kept
