"""Applies BLT's rules for where patches start, and finds the threshold for a patch size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

EntropyArray = NDArray[np.float16]

_PIECE = 1 << 20


@dataclass(frozen=True)
class PatchRule:
    threshold: float
    monotonicity: bool = False
    threshold_add: float | None = None
    max_patch_length: int | None = None

    def lengths(self, entropies: EntropyArray) -> NDArray[np.int32]:
        """Return the lengths of one document's patches."""
        lengths, at = np.empty(len(entropies), np.int32), 0
        for piece in self._length_pieces(entropies):
            lengths[at : at + len(piece)] = piece
            at += len(piece)
        return lengths[:at]

    def count(self, entropies: EntropyArray) -> int:
        return sum(map(len, self._length_pieces(entropies)))

    def _length_pieces(self, entropies: EntropyArray) -> Iterator[NDArray[np.int32]]:
        """Yield the patch lengths a piece at a time, since a document may be very long."""
        last = 0
        for at in range(0, len(entropies), _PIECE):
            overlap = min(at, 4)
            is_start = self._starts(entropies[at - overlap : at + _PIECE])[overlap:]
            starts = at + np.flatnonzero(is_start)
            lengths = np.diff(starts, prepend=last)
            yield self._cap_lengths(lengths[1:] if at == 0 else lengths)
            last = starts[-1] if len(starts) else last
        yield self._cap_lengths(np.array([len(entropies) - last]))

    def _starts(self, entropies: EntropyArray) -> NDArray[np.bool_]:
        """Mark the tokens that start a patch. Like BLT, widen the stored values to float32."""
        e = entropies.astype(np.float32)
        threshold = np.float32(self.threshold)
        starts = np.ones(len(e), np.bool_)
        if self.monotonicity:
            starts[3:] = e[2:-1] - e[1:-2] > threshold
        elif self.threshold_add is None:
            starts[2:] = e[1:-1] > threshold
        else:
            starts[3:4] = False
            rises = e[3:-1] - e[2:-2] > np.float32(self.threshold_add)
            starts[4:] = (e[3:-1] > threshold) & rises
        return starts

    def _cap_lengths(self, lengths: NDArray[np.int64]) -> NDArray[np.int32]:
        """Split every patch that is longer than `max_patch_length`."""
        if not (limit := self.max_patch_length):
            return lengths.astype(np.int32)
        pieces = -(-lengths // limit)
        split = np.full(pieces.sum(), limit, np.int32)
        split[np.cumsum(pieces) - 1] = lengths - (pieces - 1) * limit
        return split

    def mean_size(self, documents: Sequence[EntropyArray]) -> float:
        return sum(map(len, documents)) / sum(map(self.count, documents))

    def calibrated(self, documents: Sequence[EntropyArray], size: float) -> "PatchRule":
        """Return this rule with the threshold whose mean patch size is closest to `size`."""
        # No entropy, and no difference between two entropies, exceeds ln 260.
        low, high = replace(self, threshold=-6.0), replace(self, threshold=6.0)
        for _ in range(24):
            middle = replace(self, threshold=(low.threshold + high.threshold) / 2)
            low, high = (middle, high) if middle.mean_size(documents) < size else (low, middle)
        # Four decimals are finer than the steps between 16-bit entropies, and easy to copy.
        low = replace(low, threshold=math.floor(low.threshold * 1e4) / 1e4)
        high = replace(high, threshold=math.ceil(high.threshold * 1e4) / 1e4)
        return min(low, high, key=lambda rule: abs(rule.mean_size(documents) - size))

    def marked(self, text: bytes, entropies: EntropyArray, max_bytes: int = 400) -> str:
        """Return the text's start, with a bar before each character in which a patch starts."""
        starts = set((np.cumsum(self.lengths(entropies[: max_bytes + 2])) - 1).tolist()) - {0}
        shown, at = [], 0
        for character in text[:max_bytes].decode(errors="ignore"):
            size = len(character.encode())
            bar = "\u2502" if starts.intersection(range(at, at + size)) else ""
            shown.append(bar + character)
            at += size
        return "".join(shown)
