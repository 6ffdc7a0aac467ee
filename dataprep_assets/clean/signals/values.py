"""Works out the signals that thresholds and `where` use, from the counts that are stored."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Counts = Mapping[str, NDArray[Any]]
"""Arrays with an element for each document, except for LINE_LENGTHS."""

LINE_LENGTHS = "line_lengths"
"""The lengths of each document's `full_lines` lines, one document after the other."""

_RATIOS = {
    "dup_para_frac": ("repeated_paragraphs", "paragraphs"),
    "dup_para_char_frac": ("repeated_paragraph_characters", "measured_characters"),
    "dup_line_frac": ("repeated_lines", "lines"),
    "dup_line_char_frac": ("repeated_line_characters", "measured_characters"),
    **{f"top_{n}_gram": (f"top_{n}_gram_characters", "measured_characters") for n in range(2, 5)},
    **{
        f"duplicated_{n}_n_grams": (f"repeated_{n}_gram_characters", "measured_characters")
        for n in range(5, 11)
    },
    "mean_word_length": ("word_characters", "words"),
    "hash_ratio": ("hashes", "tokens"),
    "ellipsis_ratio": ("ellipses", "tokens"),
    "bullet_line_ratio": ("bullet_lines", "split_lines"),
    "ellipsis_line_ratio": ("ellipsis_lines", "split_lines"),
    "alpha_word_ratio": ("alpha_tokens", "tokens"),
    "line_punct_ratio": ("terminal_lines", "full_lines"),
    "short_line_ratio": ("short_lines", "full_lines"),
    "char_dup_ratio": ("repeated_full_line_characters", "line_characters"),
    "list_ratio": ("newlines", "kept_tokens"),
}


class SignalSource(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, name: str) -> NDArray[Any]: ...


class Signals:
    """The signals of some documents, by name. A share of nothing is NaN."""

    def __init__(self, counts: Counts, short_line_length: int) -> None:
        self._counts, self._short_line_length = counts, short_line_length

    def __len__(self) -> int:
        return len(self._counts["characters"])

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in _RATIOS:
            above, below = map(self.__getitem__, _RATIOS[name])
            return np.asarray(above / np.where(below > 0, below, np.nan))
        if name == "short_lines":
            before = np.cumsum(np.append(0, self._counts[LINE_LENGTHS] <= self._short_line_length))
            return np.diff(before[np.cumsum(self["full_lines"])], prepend=0)
        if name == "fineweb_verdict":
            return np.where(self["full_lines"], "", "empty")
        stored = self._counts[name]
        return stored.astype({"f": np.float64, "i": np.int64}.get(stored.dtype.kind, stored.dtype))
