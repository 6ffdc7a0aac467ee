"""Measures the documents of one input file, and stores their counts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.clean.signals.measure import Measurer
from dataprep_assets.clean.signals.signal_file import SUFFIX, frame_of
from dataprep_assets.clean.urls import MISSING
from dataprep_assets.corpus.documents.document import documents_of
from dataprep_assets.corpus.documents.jobs import Output
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.errors import RefusedError

OTHER_REASONS = "other reasons"
_MOST_REASONS = 100
_SUMMED = ("characters", "cleaned_characters", "replaced_emails", "replaced_ip_addresses")


@dataclass
class MeasuredFile:
    documents: int = 0
    without_url: int = 0
    sums: dict[str, int] = field(default_factory=dict)
    languages: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    """The number of documents that the user's functions dropped, by reason."""
    hidden_fields: list[str] = field(default_factory=list)
    """The records' own fields that have the name of a signal."""


@dataclass(frozen=True)
class _Measured:
    counts: dict[str, NDArray[Any]]
    hidden_fields: set[str]


@dataclass(frozen=True)
class SignalsJob:
    rule: TextRule
    """The corpus's rule, without the transform."""
    measurer: Measurer

    @property
    def reading(self) -> Reading:
        others = [ID_FIELD, *self.measurer.fields, *self.measurer.settings.signals]
        whole = self.measurer.rewriter.needs_whole_records
        return Reading(self.rule.fields, others, exact=whole, all_fields=whole)

    def convert(self, block: Block, first: bool) -> _Measured | None:
        documents = [document for document in documents_of(block, self.rule) if document.text]
        documents = self.measurer.rewriter.within_limit(block, documents)
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        if not documents:
            return None
        counts, new = self.measurer.measure(block, documents)
        pairs = zip(documents, new.final, strict=True)
        hashes = b"".join([xxhash.xxh3_128_digest(d.with_text(f.text).utf8)[:8] for d, f in pairs])
        counts["line"] = np.array([document.line for document in documents], np.uint64)
        counts["text_hash"] = np.frombuffer(hashes, "<u8")
        keys = set[str]().union(*(document.record for document in documents))
        return _Measured(counts, keys.intersection(self.measurer.settings.signals))

    def write(self, converted: Iterator[_Measured | None], output: Output) -> MeasuredFile:
        file, languages, reasons = MeasuredFile(), Counter[str](), Counter[str]()
        with output(SUFFIX).create() as stream:
            for block in filter(None, converted):
                counts = block.counts
                file.documents += len(counts["line"])
                file.without_url += int(np.count_nonzero(counts.get("url_list", "") == MISSING))
                file.hidden_fields = sorted({*file.hidden_fields, *block.hidden_fields})
                for name in (name for name in _SUMMED if name in counts):
                    file.sums[name] = file.sums.get(name, 0) + int(counts[name].sum())
                languages.update(counts.get("language", ()))
                _count_reasons(counts.get("function_reason", np.empty(0)), reasons)
                stream.write(frame_of(counts))
            if file.without_url and file.without_url == file.documents:
                names = " or ".join(f'"{name}"' for name in self.measurer.fields)
                raise RefusedError(f"no record has a URL in {names}. Set clean.urls.field.")
        file.languages, file.reasons = dict(languages.most_common()), dict(sorted(reasons.items()))
        return file


def _count_reasons(column: NDArray[Any], seen: Counter[str]) -> None:
    """Count the functions' reasons, and give one name to all that come after the first hundred."""
    for at in np.flatnonzero(column):
        if column[at] not in seen and len(seen) >= _MOST_REASONS:
            column[at] = OTHER_REASONS
        seen[column[at]] += 1
