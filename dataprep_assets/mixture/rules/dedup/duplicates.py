"""Keeps one usable copy of each text. The copies meet in the exchange, by their hashes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from dataprep_assets.compute.rows import RowBucket, Rows, Workspace, rows_of
from dataprep_assets.dedup.exact import DUPLICATE, first_copies
from dataprep_assets.mixture.parts import NO_COPY, Part, number_edges

NUMBER_BITS = 44


@dataclass(frozen=True)
class Precedence:
    """An order of the sources, which decides whose copy stays."""

    firsts: Rows
    """The number of each source's first document, in rising order."""
    places: Rows
    """Each of these sources' place in the order."""

    @classmethod
    def of(cls, parts: Sequence[Part], order: Sequence[str]) -> "Precedence":
        firsts: dict[str, int] = {}
        for part in parts:
            for source, own in part.by_source().items():
                firsts.setdefault(source, part.first + own.start)
        places = [order.index(source) for source in firsts]
        return cls(np.array([*firsts.values()], np.uint64), np.array(places, np.uint64))

    def keys(self, numbers: Rows) -> Rows:
        """Return keys that sort documents by their sources' places, and then by their numbers."""
        places = self.places[self.firsts.searchsorted(numbers, "right") - 1]
        return places << np.uint64(NUMBER_BITS) | numbers


@dataclass(frozen=True)
class Copies:
    parts: Sequence[Part]
    by_hash: Sequence[RowBucket]
    space: Workspace

    def without_later(self, precedence: Precedence) -> list[Part]:
        """Leave out all usable copies of each text but the first."""
        loads = [partial(_displaced, bucket, precedence) for bucket in self.by_hash]
        with self.space.exchanged(loads, 2, number_edges(self.parts)) as displaced:
            pairs = zip(self.parts, displaced, strict=True)
            return self.space.pool.map([partial(_without, *pair) for pair in pairs])


@contextmanager
def copies_in(parts: Sequence[Part], space: Workspace) -> Iterator[Copies]:
    # Only a source's first copy in each part is sent, so no text can fill a bucket.
    parts = space.pool.map([partial(_without_own_copies, part) for part in parts])
    loads = [partial(_usable_hashes, part) for part in parts]
    with space.exchanged(loads, 3, space.hash_edges(parts[-1].stop)) as by_hash:
        yield Copies(parts, by_hash, space)


def _without_own_copies(part: Part) -> Part:
    usable, hashes, numbers = part["codes"] == 0, part["hashes"], part.numbers.astype(np.int64)
    kept = numbers.copy()
    for own in part.by_source().values():
        kept[own][usable[own]] = numbers[own][usable[own]][first_copies(hashes[own][usable[own]])]
    return part.without(kept != numbers, DUPLICATE, kept=kept, values=np.ones(len(kept)))


def _usable_hashes(part: Part) -> Iterator[Rows]:
    yield rows_of(*part["hashes"].T, part.numbers)[part["codes"] == 0]


def _displaced(bucket: RowBucket, precedence: Precedence) -> Iterator[Rows]:
    rows = bucket.read()
    rows = rows[np.argsort(precedence.keys(rows[:, 2]))]
    numbers = rows[:, 2]
    kept = numbers[first_copies(rows[:, :2])]
    yield rows_of(numbers, kept)[kept != numbers]


def _without(part: Part, displaced: RowBucket) -> Part:
    rows, winners = displaced.read(), part.numbers.astype(np.int64)
    winners[displaced.places_of(rows)] = rows[:, 1]
    # The part's own later copies name its first copy, which may now have given way too.
    kept = part.detail("kept")
    kept[kept != NO_COPY] = winners[kept[kept != NO_COPY] - part.first]
    is_copy, overlaps = winners != part.numbers, np.ones(len(kept))
    return part.with_columns(kept=kept).without(is_copy, DUPLICATE, kept=winners, values=overlaps)
