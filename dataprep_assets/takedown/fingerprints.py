"""Makes the fingerprint of a text, and finds its copies by it.

A list of shingles would give the text away, since four known words leave only the fifth to guess.
So a fingerprint says only which slots they fall into, and has so few slots that one wrong guess in
eight fits too. That is three bits for each word: enough to count what a whole document shares.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.dedup.shingles import Shingles
from dataprep_assets.project.takedowns import Fingerprint, Sketch
from dataprep_assets.takedown.shingle_table import ShingledTexts

MIN_OWN = 10
"""Fewer shingles cannot tell a text from the others that have its template."""
_OWN_SHARE = 1 / 3
_SAMPLE = 1024
_BITS_PER_SHINGLE, _MIN_BITS = 3, 100
"""A short text needs more bits for each shingle, or unrelated ones would match it by chance."""
_CHANCE_BITS = 40
"""An unrelated text matches a fingerprint less than once in two to the power of this."""
_FIRST_TRIED = 32
_SHINGLES = 1 << 32


@dataclass(frozen=True)
class Likeness:
    """How much a copy has in common with a text."""

    min_overlap: float
    """The share of the shorter one's shingles that the other holds, as in near-dedup."""

    @property
    def min_jaccard(self) -> float:
        """Return the share of all their shingles. Near-dedup seldom compares a pair with less."""
        return min(0.5, self.min_overlap / (2 - self.min_overlap))

    def holds(self, shared: float, size: int, other_size: int) -> bool:
        is_held = shared >= self.min_overlap * min(size, other_size)
        return is_held and shared >= self.min_jaccard * (size + other_size - shared)


def fingerprint_of(words: int, shingles: Shingles, is_own: NDArray[np.bool_]) -> Fingerprint:
    """Return a text's fingerprint. The mask has the shingles that are not a template's."""
    if not len(sample := shingles[:_SAMPLE]):
        return Fingerprint(f"{words:016x}")
    bits = max(_BITS_PER_SHINGLE, math.ceil(_MIN_BITS / len(sample)))
    slots = _slots(_mixed(sample), count := min(_SHINGLES, len(sample) << bits))
    own = np.unique(slots[is_own[:_SAMPLE]] if is_own[:_SAMPLE].sum() >= MIN_OWN else slots)
    highest = int(sample[-1]) if len(shingles) > _SAMPLE else _SHINGLES - 1
    sketch = Sketch(len(shingles), highest, count, _gaps(own), _gaps(np.setdiff1d(slots, own)))
    return Fingerprint(f"{words:016x}", sketch)


def _mixed(shingles: Shingles) -> NDArray[np.uint64]:
    """Spread the shingles out again, since a sample has only low ones."""
    return (shingles * np.uint32(0x9E3779B1)).astype(np.uint64)


def _slots(mixed: NDArray[np.uint64], count: int) -> NDArray[np.int64]:
    return (mixed * np.uint64(count) >> np.uint64(32)).view(np.int64)


def _gaps(slots: NDArray[np.int64]) -> tuple[int, ...]:
    return tuple(np.diff(slots, prepend=0).tolist())


class Matcher:
    def __init__(self, fingerprints: Sequence[Fingerprint], likeness: Likeness) -> None:
        self._words = np.array([int(entry.words, 16) for entry in fingerprints], np.uint64)
        self._sketches = [_DecodedSketch(entry.sketch) for entry in fingerprints if entry.sketch]
        self._likeness = likeness

    def copies(self, texts: ShingledTexts) -> NDArray[np.bool_]:
        """Return which texts are copies of any that has one of the fingerprints."""
        is_copy, sizes = np.isin(texts.words, self._words), np.diff(texts.bounds)
        order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
        sizes, jaccard = sizes[order], self._likeness.min_jaccard
        # A text's lowest shingles are a random sample of it, and rule out nearly every sketch.
        tried = texts.bounds[order, None] + np.arange(_FIRST_TRIED) % sizes[:, None]
        samples = _mixed(texts.shingles[tried])
        for sketch in self._sketches:
            first = sizes.searchsorted(sketch.size * jaccard)
            stop = sizes.searchsorted(sketch.size / jaccard, "right")
            hits = np.count_nonzero(sketch.has(_slots(samples[first:stop], sketch.slots)), 1)
            for row in order[first:stop][hits > _FIRST_TRIED * jaccard / 2].tolist():
                is_copy[row] = is_copy[row] or sketch.matches(texts[row], self._likeness)
        return is_copy


class _DecodedSketch:
    def __init__(self, sketch: Sketch) -> None:
        self.size, self.slots, self._highest = sketch.shingles, sketch.slots, sketch.highest
        self._own = np.cumsum(sketch.own, dtype=np.int64)
        self._filled = np.union1d(self._own, np.cumsum(sketch.common, dtype=np.int64))

    def has(self, slots: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self.slots > _SAMPLE << _BITS_PER_SHINGLE:
            return np.isin(slots, self._filled)
        table = np.zeros(self.slots, np.bool_)
        table[self._filled] = True
        return table[slots]

    def matches(self, shingles: Shingles, likeness: Likeness) -> bool:
        slots = _slots(_mixed(shingles[shingles <= self._highest]), self.slots)
        size, hits, chance = len(slots), int(self.has(slots).sum()), len(self._filled) / self.slots
        if hits <= size * chance or _surprise(hits, size, chance) < _CHANCE_BITS:
            return False
        shared = (hits - size * chance) / (1 - chance)
        # The count is an estimate, so a document within its standard error counts as a copy.
        variance = (size - shared) * (chance / (1 - chance) + (self.size > _SAMPLE) * shared / size)
        if not likeness.holds(shared + math.sqrt(max(0, variance)), size, min(self.size, _SAMPLE)):
            return False
        by_chance = 1 - math.exp(-size / self.slots)
        return bool(np.isin(self._own, slots).mean() >= by_chance + _OWN_SHARE * (1 - by_chance))


def _surprise(hits: int, tries: int, chance: float) -> float:
    """Return how unlikely so many hits are by chance, in bits, by Chernoff's bound."""
    outcomes = (hits, chance), (tries - hits, 1 - chance)
    return sum(count * math.log2(count / tries / share) for count, share in outcomes if count)
