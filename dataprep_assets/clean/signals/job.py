"""Measures the documents of one input file, and stores their signals."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.clean.filters.language import JUDGED_AS
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON
from dataprep_assets.clean.signals.measure import Measurer
from dataprep_assets.clean.signals.signal_file import SUFFIX, TEXT_HASH
from dataprep_assets.clean.url_lists import MISSING
from dataprep_assets.corpus.documents.extraction import reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.columns import LINE, ArrowTable, in_groups, table_of, write_parquet

OTHER_REASONS = "other reasons"
_MAX_REASONS = 100
_SUMMED = (
    "characters",
    "cleaned_characters",
    "replaced_emails",
    "replaced_ip_addresses",
    "replaced_secrets",
)


@dataclass
class MeasuredFile:
    documents: int = 0
    without_url: int = 0
    sums: dict[str, int] = field(default_factory=dict)
    languages: dict[str, int] = field(default_factory=dict)
    judged_as: dict[str, int] = field(default_factory=dict)
    """The number of documents that each language's rules judge, unless all are English's."""
    label: str = ""
    """One of the language model's labels, which shows what kind of model it is."""
    reasons: dict[str, int] = field(default_factory=dict)
    """The number of documents that the user's functions dropped, by reason."""
    hidden_fields: list[str] = field(default_factory=list)
    """The records' own fields that have the name of a signal."""


@dataclass(frozen=True)
class _MeasuredBlock:
    columns: dict[str, Any]
    hidden_fields: set[str]


@dataclass(frozen=True)
class SignalsJob:
    rule: TextRule
    """The corpus's rule, without the transform."""
    measurer: Measurer

    @property
    def reading(self) -> Reading:
        reading = reading_of(replace(self.rule, transform=self.measurer.rewriter), ID_FIELD)
        return replace(reading, optional=[*self.measurer.fields, *self.measurer.settings.signals])

    def convert(self, block: Block, first: bool) -> _MeasuredBlock | None:
        rewriter = self.measurer.rewriter
        documents = rewriter.inputs(block, self.rule)
        if not documents:
            return None
        columns = self.measurer.measure(block, documents)
        pairs = zip(documents, rewriter.final_texts(block, documents), strict=True)
        texts = (document.with_text(final.text).utf8 for document, final in pairs)
        hashes = b"".join([xxhash.xxh3_128_digest(text)[:8] for text in texts])
        columns[TEXT_HASH] = np.frombuffer(hashes, "<u8")
        keys = set[str]().union(*(document.record for document in documents))
        return _MeasuredBlock(columns, keys.intersection(self.measurer.settings.signals))

    def write(self, converted: Iterator[_MeasuredBlock | None], output: Output) -> MeasuredFile:
        file, languages, reasons = MeasuredFile(), Counter[str](), Counter[str]()
        judged_as = Counter[str]()

        def tallied() -> Iterator[ArrowTable]:
            for block in filter(None, converted):
                columns = block.columns
                file.documents += len(columns[LINE])
                file.without_url += int(np.count_nonzero(columns.get("url_list", "") == MISSING))
                file.hidden_fields = sorted({*file.hidden_fields, *block.hidden_fields})
                for name in (name for name in _SUMMED if name in columns):
                    file.sums[name] = file.sums.get(name, 0) + int(columns[name].sum())
                languages.update(columns.get("language", ()))
                judged_as.update(columns.get(JUDGED_AS, ()))
                file.label = file.label or columns.get("language_label", [""])[0]
                _count_reasons(columns.get(FUNCTION_REASON, np.empty(0)), reasons)
                yield table_of(columns)
            if file.without_url and file.without_url == file.documents:
                names = " or ".join(f'"{name}"' for name in self.measurer.fields)
                raise RefusedError(f"no record has a URL in {names}. Set clean.urls.field.")

        write_parquet(output(SUFFIX), in_groups(tallied()))
        file.languages, file.reasons = dict(languages.most_common()), dict(sorted(reasons.items()))
        file.judged_as = dict(judged_as.most_common())
        return file


def _count_reasons(column: NDArray[Any], seen: Counter[str]) -> None:
    """Count the functions' reasons, and give one name to all that come after the first hundred."""
    for at in np.flatnonzero(column):
        if column[at] not in seen and len(seen) >= _MAX_REASONS:
            column[at] = OTHER_REASONS
        seen[column[at]] += 1
