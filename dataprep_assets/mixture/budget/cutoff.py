"""Finds where a budget ends in a source's seeded order, without sorting the source.

Each round adds up the parts' histograms of the next few bits of the ranks, and goes on in the one
bin where the budget ends. Only the last few documents come to the driver.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.rows import Rows, Workspace, rows_of
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.mixture.copies import copies_for_training, rank_of_copy
from dataprep_assets.mixture.parts import Mask, Part

_BITS = 10


@dataclass(frozen=True)
class Cutoff:
    """The last document that a budget takes. Documents of equal rank go by their numbers."""

    rank: int
    number: int

    def takes(self, ranks: Rows, numbers: Rows) -> Mask:
        return np.asarray((ranks < self.rank) | ((ranks == self.rank) & (numbers <= self.number)))


@dataclass(frozen=True)
class SourceShare:
    """What is taken from one source: its usable documents `epochs` times, and some once more."""

    epochs: int = 1
    cutoff: Cutoff | None = None
    rounds: int = 1
    """The most copies that `repeat` gives a document. An epoch goes through the source so often."""


@dataclass(frozen=True)
class _Search:
    """The bin in which a budget ends: the ranks that start with these `bits` bits."""

    prefix: int
    bits: int
    documents: int
    needed: int
    """What the budget still needs from this bin."""


def cutoffs(
    parts: Sequence[Part],
    needed: Mapping[str, int],
    available: Mapping[str, Size],
    unit: str,
    space: Workspace,
) -> dict[str, Cutoff]:
    """Return where the shortest prefix of each source's order ends that has what is needed."""
    searches = {
        name: _Search(0, 0, available[name].documents, amount) for name, amount in needed.items()
    }
    parts = [part for part in parts if not needed.keys().isdisjoint(part.by_source())]
    for _ in range(64 // _BITS):
        if sum(search.documents for search in searches.values()) <= space.task_rows // 4:
            break
        histograms = space.pool.map([partial(_histograms, part, searches, unit) for part in parts])
        for name, search in searches.items():
            documents, amounts = np.sum([own[name] for own in histograms if name in own], 0)
            end = int(np.searchsorted(np.cumsum(amounts), search.needed))
            rest = search.needed - int(amounts[:end].sum())
            prefix = search.prefix << _BITS | end
            searches[name] = _Search(prefix, search.bits + _BITS, int(documents[end]), rest)
    last = space.pool.map([partial(_last_documents, part, searches, unit) for part in parts])
    return {
        name: _cutoff(np.concatenate([own[name] for own in last if name in own]), search.needed)
        for name, search in searches.items()
    }


def _in_bins(part: Part, searches: Mapping[str, _Search], unit: str) -> Iterator[tuple[str, Rows]]:
    """Yield the rank, the number and the amount of the usable copies in each source's bin."""
    rows = rows_of(part["ranks"], part.numbers, part["sizes"] if unit == "tokens" else 1)
    copies = copies_for_training(part)
    for name, own in part.by_source().items():
        for copy in range(copies[own].max(initial=1) if name in searches else 0):
            some = rows[own][copies[own] > copy]
            some[:, 0] = rank_of_copy(some[:, 0], copy)
            # A shift by all 64 bits is not defined, so it takes two steps.
            prefixes = some[:, 0] >> np.uint64(1) >> np.uint64(63 - searches[name].bits)
            yield name, some[prefixes == searches[name].prefix]


def _histograms(
    part: Part, searches: Mapping[str, _Search], unit: str
) -> dict[str, NDArray[np.int64]]:
    histograms: dict[str, NDArray[np.int64]] = {}
    for name, rows in _in_bins(part, searches, unit):
        ranks, _, amounts = rows.T
        bins = (ranks << np.uint64(searches[name].bits) >> np.uint64(64 - _BITS)).astype(int)
        each = [np.bincount(bins, weights, 1 << _BITS) for weights in (None, amounts)]
        histograms[name] = np.array(each).astype(np.int64) + histograms.get(name, 0)
    return histograms


def _last_documents(part: Part, searches: Mapping[str, _Search], unit: str) -> dict[str, Rows]:
    by_source = groupby(_in_bins(part, searches, unit), lambda pair: pair[0])
    return {name: np.concatenate([rows for _, rows in own]) for name, own in by_source}


def _cutoff(rows: Rows, needed: int) -> Cutoff:
    ranks, numbers, amounts = rows.T
    order = np.lexsort((numbers, ranks))
    last = order[np.searchsorted(np.cumsum(amounts[order], dtype=np.int64), needed)]
    return Cutoff(int(ranks[last]), int(numbers[last]))
