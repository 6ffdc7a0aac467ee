"""Reads the stored signals of one input file's documents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.clean.languages.published import Languages
from dataprep_assets.clean.thresholds import Signals, thresholds_of
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.storage.columns import ColumnFile, Lines, to_arrow

SUFFIX = "parquet"
TEXT_HASH = "text_hash"
"""The column with the first 64 bits of the hash of the cleaned text."""


@dataclass(frozen=True)
class SignalFile:
    """A file's signals, with the settings to judge them by."""

    name: str
    table: ColumnFile
    settings: CleanSettings
    function_reasons: Sequence[str]
    hidden_fields: Sequence[str]
    sums: Mapping[str, int]
    languages: Languages
    documents_by_language: Mapping[str, int]
    found_languages: Sequence[str]
    """The values of the signal `language`."""

    @cached_property
    def thresholds(self) -> list[Threshold]:
        return thresholds_of(self.settings, self.function_reasons, self.languages)

    def checked(self) -> "SignalFile":
        return replace(self, table=self.table.checked())

    def runs(
        self, lines: Lines, hashes: NDArray[np.uint64] | None = None
    ) -> Iterator[tuple[NDArray[np.intp], Signals]]:
        """Yield the signals of the documents at these lines, with their places among the lines.

        This raises unless each document has signals, measured on a text with the given hash.
        """
        is_measured = np.zeros(len(lines), np.bool_)
        for places, table in self.table.runs(lines):
            signals = Signals(table, self.settings)
            is_measured[places] = True if hashes is None else signals[TEXT_HASH] == hashes[places]
            yield places, signals
        if not is_measured.all():
            raise RefusedError(
                f"{self.name}:{lines[is_measured.argmin()]}: the text that was measured is not the "
                "text that was tokenized. A function in clean.python must give the same result "
                "each time."
            )

    def columns(self, lines: Lines, names: Sequence[str]) -> dict[str, Any]:
        """Return some signals of these documents as Arrow arrays, with null for NaN."""
        import pyarrow as pa

        runs = [[run[name] for name in names] for _, run in self.runs(lines)] if names else []
        return {
            name: to_arrow(np.concatenate([run[at] for run in runs])) if runs else pa.nulls(0)
            for at, name in enumerate(names)
        }
