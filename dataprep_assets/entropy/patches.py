"""BLT's rules for where patches start, and a threshold that gives patches of a wanted size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Entropies = NDArray[np.float16]

_PIECE = 1 << 20


@dataclass(frozen=True)
class PatchRule:
    threshold: float
    monotonicity: bool = False
    threshold_add: float | None = None
    max_patch_length: int | None = None

    def lengths(self, stored: Entropies) -> NDArray[np.int32]:
        """Of one document's patches."""
        found, at = np.empty(len(stored), np.int32), 0
        for piece in self._pieces(stored):
            found[at : at + len(piece)] = piece
            at += len(piece)
        return found[:at]

    def count(self, stored: Entropies) -> int:
        return sum(map(len, self._pieces(stored)))

    def _pieces(self, stored: Entropies) -> Iterator[NDArray[np.int32]]:
        """The lengths, a part at a time, since a document may be very long."""
        last = 0
        for at in range(0, len(stored), _PIECE):
            before = min(at, 4)
            starts = at + np.flatnonzero(self._starts(stored[at - before : at + _PIECE])[before:])
            yield self._split(np.diff(starts, prepend=last)[at == 0 :])
            last = starts[-1] if len(starts) else last
        yield self._split(np.array([len(stored) - last]))

    def _starts(self, stored: Entropies) -> NDArray[np.bool_]:
        """BLT decides on the stored values, widened to float32."""
        e = stored.astype(np.float32)
        threshold = np.float32(self.threshold)
        starts = np.ones(len(e), np.bool_)
        if self.monotonicity:
            starts[3:] = e[2:-1] - e[1:-2] > threshold
        elif self.threshold_add is None:
            starts[2:] = e[1:-1] > threshold
        else:
            starts[3:4] = False
            starts[4:] = (e[3:-1] > threshold) & (
                e[3:-1] - e[2:-2] > np.float32(self.threshold_add)
            )
        return starts

    def _split(self, lengths: NDArray[np.int64]) -> NDArray[np.int32]:
        if not (most := self.max_patch_length):
            return lengths.astype(np.int32)
        pieces = -(-lengths // most)
        split = np.full(pieces.sum(), most, np.int32)
        split[np.cumsum(pieces) - 1] = lengths - (pieces - 1) * most
        return split

    def mean_size(self, documents: Sequence[Entropies]) -> float:
        return sum(map(len, documents)) / sum(map(self.count, documents))

    def calibrated(self, documents: Sequence[Entropies], size: float) -> "PatchRule":
        """This rule, with the threshold whose mean patch is closest to `size`."""
        # No entropy, or step between two, lies beyond ln 260.
        low, high = replace(self, threshold=-6.0), replace(self, threshold=6.0)
        for _ in range(24):
            middle = replace(self, threshold=(low.threshold + high.threshold) / 2)
            low, high = (middle, high) if middle.mean_size(documents) < size else (low, middle)
        return min(low, high, key=lambda rule: abs(rule.mean_size(documents) - size))

    def marked(self, text: bytes, entropies: Entropies, most: int = 400) -> str:
        """The text's start, with a bar before each character in which a patch starts."""
        starts = set((np.cumsum(self.lengths(entropies[: most + 2])) - 1).tolist()) - {0}
        shown, at = [], 0
        for character in text[:most].decode(errors="ignore"):
            size = len(character.encode())
            shown.append("\u2502" * bool(starts.intersection(range(at, at + size))) + character)
            at += size
        return "".join(shown)
