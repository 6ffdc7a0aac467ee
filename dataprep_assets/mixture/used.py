"""`after`: finds the texts that an earlier dataset has taken or held out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.tokens.token_file import TokenFile

USED = "used"

_READERS = 8


def text_hashes(table: NDArray[np.void]) -> Indices:
    """Return the hash of each document's text in a token file's table, in two words."""
    return table["text_hash"].copy().view("<u8").reshape(-1, 2)


@dataclass(frozen=True)
class Taken:
    """The documents on one side of a dataset, with the token files that give any, by number."""

    extents: Extents
    files: Mapping[int, TokenFile]

    def hashes(self) -> Iterator[Indices]:
        """Yield the hashes of the documents' texts, a file at a time."""

        def read(number: int) -> Indices:
            table = self.files[number].read_table()
            return text_hashes(table)[self.extents.copies(number, table["end"].astype(int)) > 0]

        numbers = list(self.files)
        with ThreadPoolExecutor(_READERS) as threads:
            for at in range(0, len(numbers), _READERS):
                yield from threads.map(read, numbers[at : at + _READERS])


@dataclass(frozen=True)
class Earlier:
    """A dataset that another one comes after."""

    training: Taken
    validation: Taken | None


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
