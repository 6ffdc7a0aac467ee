"""`after`: finds the texts that an earlier dataset has taken or held out."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.tokens.token_file import TokenFile

USED = "used"

OriginOf = Callable[[SourceFile], Hashable]
"""Gives equal values for files that hold the same texts at the same lines before cleaning."""

_READERS = 8


def text_hashes(table: NDArray[np.void]) -> Indices:
    """Return the hash of each document's text in a token file's table, in two words."""
    return table["text_hash"].copy().view("<u8").reshape(-1, 2)


@dataclass(frozen=True)
class Taken:
    """The documents on one side of a dataset, with the token files that give any, by number."""

    extents: Extents
    files: Mapping[int, TokenFile]
    sources: Sequence[SourceFile] = ()
    twins: Mapping[int, Sequence[TokenFile]] = field(default_factory=dict)
    """For some of the files, token files of the same input with its text cleaned another way."""

    def with_twins(
        self, others: Sequence[tuple[SourceFile, TokenFile]], origin_of: OriginOf
    ) -> "Taken":
        by_origin = defaultdict[Hashable, list[tuple[SourceFile, TokenFile]]](list)
        for other in others:
            by_origin[origin_of(other[0])].append(other)
        twins = {
            number: [t for f, t in by_origin[origin_of(own)] if f.rewriter != own.rewriter]
            for number, own in enumerate(self.sources)
            if number in self.files
        }
        return replace(self, twins=twins)

    def hashes(self) -> Iterator[Indices]:
        """Yield the hashes of the documents' texts, a file at a time."""

        def read(number: int) -> Indices:
            table = self.files[number].read_table()
            taken = table[self.extents.copies(number, table["end"].astype(int)) > 0]
            twins = (twin.read_table() for twin in self.twins.get(number, ()))
            same = (twin[np.isin(twin["line"], taken["line"])] for twin in twins)
            return text_hashes(np.concatenate([taken, *same]))

        numbers = list(self.files)
        with ThreadPoolExecutor(_READERS) as threads:
            for at in range(0, len(numbers), _READERS):
                yield from threads.map(read, numbers[at : at + _READERS])


@dataclass(frozen=True)
class Earlier:
    """A dataset that another one comes after."""

    training: Taken
    validation: Taken | None

    def with_twins(
        self, others: Sequence[tuple[SourceFile, TokenFile]], origin_of: OriginOf
    ) -> "Earlier":
        """Also count the documents at the same lines of the same inputs, whose texts differ."""
        held_out = self.validation.with_twins(others, origin_of) if self.validation else None
        return Earlier(self.training.with_twins(others, origin_of), held_out)


def require_cleaned_alike(name: str, build: Earlier, files: Sequence[SourceFile]) -> None:
    """Raise if a build took texts that are now cleaned another way, and so have other hashes."""
    now = defaultdict[Hashable, set[object]](set)
    for file in files:
        now[file.corpus].add(file.rewriter)
        now[file.key, file.counts.records].add(file.rewriter)
    for file in (
        one for side in (build.training, build.validation) if side for one in side.sources
    ):
        rewriters = now[file.corpus] | now[file.key, file.counts.records]
        if file.selected.documents and rewriters - {file.rewriter}:
            raise RefusedError(
                f"after: {name} cleaned {file.corpus}/{file.key} another way, so its documents "
                "cannot be known by their text. Clean it as before, or keep the earlier corpus and "
                "dataset in the project, and name that dataset without a build."
            )


class TextSet:
    """The texts of some documents, at 16 bytes each."""

    def __init__(self, documents: Iterable[Taken]) -> None:
        each = (hashes for some in documents for hashes in some.hashes())
        hashes = np.concatenate([np.empty((0, 2), np.uint64), *each])
        order = np.argsort(hashes[:, 0])
        self._first, self._second = hashes[order, 0], hashes[order, 1]

    def holds(self, hashes: Indices) -> NDArray[np.bool_]:
        found, pending = np.zeros(len(hashes), np.bool_), np.arange(len(hashes))
        places = np.searchsorted(self._first, hashes[:, 0])
        # Different texts may share their first word, so each entry with that word is tried in turn.
        while len(pending := pending[places[pending] < len(self._first)]):
            pending = pending[self._first[places[pending]] == hashes[pending, 0]]
            found[pending] = self._second[places[pending]] == hashes[pending, 1]
            pending = pending[~found[pending]]
            places[pending] += 1
        return found


class UsedTexts:
    def __init__(self, earlier: Sequence[Earlier]) -> None:
        self._trained = TextSet(one.training for one in earlier)
        self._held_out = TextSet(one.validation for one in earlier if one.validation)

    def among(self, hashes: Indices, held_out: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which documents are used. One that both datasets hold out is still unseen."""
        return self._trained.holds(hashes) | (self._held_out.holds(hashes) & ~held_out)
