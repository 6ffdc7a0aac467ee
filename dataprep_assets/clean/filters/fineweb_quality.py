"""`fineweb_quality` drops a document whose lines, after C4, are short, unfinished or repeated."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch, Threshold
from dataprep_assets.project.cleaning import AmountLimit, CleanSettings, ShareLimit
from dataprep_assets.storage.arrow_lists import list_array
from dataprep_assets.storage.columns import ArrowTable, to_numpy

LONGEST_SHORT_LINE = 60_000


class FineWebQuality(Filter):
    name = "fineweb_quality"
    position = 60
    uses_words = comes_with_words = True

    min_line_punct_ratio: ShareLimit = 0.12
    max_short_line_ratio: ShareLimit = 0.67
    short_line_length: int = Field(default=30, ge=0, le=LONGEST_SHORT_LINE)
    max_char_dup_ratio: ShareLimit = 0.01
    max_list_ratio: AmountLimit = 0.3

    def measured_by(self) -> Mapping[str, object]:
        return {}

    def measure(self, batch: MeasuredBatch) -> Columns:
        lines = batch.counts["full_lines"]
        # The lengths are stored, so that short_line_length can change like a threshold.
        offsets = np.append(0, np.cumsum(lines)).astype(np.int32)
        return {
            "fineweb_verdict": np.where(lines, "", "empty"),
            "line_punct_ratio": batch.ratio("terminal_lines", "full_lines"),
            "line_lengths": list_array(offsets, batch.counts["line_lengths"]),
            "char_dup_ratio": batch.ratio("repeated_full_line_characters", "line_characters"),
            "list_ratio": batch.ratio("newlines", "kept_tokens"),
        }

    @property
    def derived(self) -> Mapping[str, Callable[[ArrowTable], NDArray[Any]]]:
        return {"short_line_ratio": self._short_line_ratio}

    def _short_line_ratio(self, table: ArrowTable) -> NDArray[Any]:
        lengths = table.column("line_lengths").combine_chunks()
        is_short = to_numpy(lengths.values) <= self.short_line_length
        offsets = to_numpy(lengths.offsets)
        short, lines = np.diff(np.append(0, np.cumsum(is_short))[offsets]), np.diff(offsets)
        return np.asarray(short / np.where(lines > 0, lines, np.nan))

    def list_thresholds(self, settings: CleanSettings) -> list[Threshold]:
        return [
            Threshold(self.name, "empty", "fineweb_verdict"),
            *super().list_thresholds(settings),
        ]
