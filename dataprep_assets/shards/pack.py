"""Cuts token files into sequences.

The files are read as one stream and cut every `length` ids, so one file's tail runs on into the
next file, and only the stream's own tail is left over.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dataprep_assets.tokens.engines import Ids
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class Span:
    file: TokenFile
    start: int
    stop: int


@dataclass(frozen=True)
class Pack:
    """The sequences from number `first` on, and where their ids lie."""

    first: int
    count: int
    length: int
    spans: list[Span]
    pad: int | None

    def read(self) -> Ids:
        ids = np.empty(self.count * self.length, f"<u{self.spans[0].file.width}")
        filled = 0
        for span in self.spans:
            ids[filled : filled + span.stop - span.start] = span.file.ids(span.start, span.stop)
            filled += span.stop - span.start
        if filled < len(ids):
            assert self.pad is not None
            ids[filled:] = self.pad
        return ids.reshape(self.count, self.length)


def count_sequences(tokens: int, length: int, pad: int | None) -> int:
    return tokens // length if pad is None else -(-tokens // length)


def packs(files: Sequence[TokenFile], length: int, pad: int | None, most: int) -> Iterator[Pack]:
    """All sequences, in packs of at most `most`. Without a pad id, the last partial one is not."""
    starts = [0, *accumulate(file.tokens for file in files)]
    total = count_sequences(starts[-1], length, pad)
    for first in range(0, total, most):
        count = min(most, total - first)
        at, stop = first * length, min((first + count) * length, starts[-1])
        spans = []
        while at < stop:
            index = bisect_right(starts, at) - 1
            end = min(stop, starts[index + 1])
            spans.append(Span(files[index], at - starts[index], end - starts[index]))
            at = end
        yield Pack(first, count, length, spans, pad)
