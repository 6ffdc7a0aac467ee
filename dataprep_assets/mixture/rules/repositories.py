"""`repository`: joins the files that the other rules have kept into a document for each repository.

The files of a repository may lie in any part, so they meet in the exchange. Each document then
belongs to the part that has its first file, and all its files get one rank, so that a budget takes
them together. No token is copied: see `tokens/code_layout.py`.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.rows import RowBucket, Rows, rows_of
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.mixture.accounts import JOINED, SourceFile
from dataprep_assets.mixture.copies import COPIES
from dataprep_assets.mixture.extents import EXTENT
from dataprep_assets.mixture.parts import Part, number_edges
from dataprep_assets.mixture.rules.base import Rule, RuleInputs

JOINED_EXTENTS, FIRST_FILES = "joined_extents", "first_files"
"""The extents of a part's joined documents in order, and the place of each one's first file."""
# The columns of a file on its way to its repository's bucket, and on its way back.
_KEY, _ORDER, _NUMBER, _START, _SIZE, _HEAD, _FILE, _MAX_TOKENS = range(8)
_TARGET, _MEMBER, _START_OR_RANK, _NEW_SIZE, _ITS_FILE = range(5)


class RepositoryRule(Rule):
    setting = "repository"

    def __init__(self, max_tokens: Mapping[str, int]) -> None:
        """Set up the rule, given the most tokens that a document of each corpus may have."""
        self.labels = {JOINED: "Names and ends that joining a repository's files makes needless"}
        self._max_tokens = max_tokens

    def named_values(self) -> NamedValues:
        return {f"{corpus}.repository.max_tokens": n for corpus, n in self._max_tokens.items()}

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        space, seed = inputs.space, inputs.settings.seed
        files = ({number: inputs.files[number] for number in part.files} for part in parts)
        loads = [partial(_files, *pair, seed) for pair in zip(parts, files, strict=True)]
        with space.exchanged(
            loads, _MAX_TOKENS + 1, space.hash_edges(parts[-1].stop)
        ) as by_repository:
            loads = [partial(_joined, bucket) for bucket in by_repository]
            with space.exchanged(loads, _ITS_FILE + 1, number_edges(parts)) as by_number:
                pairs = zip(parts, by_number, strict=True)
                return space.pool.map([partial(_with_joined, *pair) for pair in pairs])


def _files(part: Part, files: Mapping[int, SourceFile], seed: int) -> Iterator[Rows]:
    """Yield a row for each usable file of a repository. Files with one key are joined."""
    names = ("codes", "repository", "path", "starts", "sizes", "head")
    codes, repositories, paths, *sizes = (part[name] for name in names)
    # The files that `repeat` takes equally often are joined, so that each copy is a whole document.
    copies = np.nan_to_num(part[COPIES], nan=1) if COPIES in part.columns else np.ones(len(codes))
    copies[part["held_out"]], numbers = 1, part.numbers
    # A file outside any repository gets a key of its own.
    repositories = np.where(repositories == 0, part["ranks"], repositories)
    for file_range, own in part.slices():
        if max_tokens := (file := files[file_range.file]).repository_tokens:
            salt = np.uint64(
                xxhash.xxh3_64_intdigest(f"{file.source}/{file.corpus}".encode(), seed)
            )
            keys = splitmix64(splitmix64(repositories[own] + salt) + copies[own].astype(np.uint64))
            order = splitmix64(paths[own] + splitmix64(repositories[own] + np.uint64(seed)))
            columns = keys, order, numbers[own], *(column[own] for column in sizes)
            yield rows_of(*columns, file_range.file, max_tokens)[codes[own] == 0]


def _joined(bucket: RowBucket) -> Iterator[Rows]:
    """Yield each file's size and rank under its own number, and its extent under its first file's.

    _MEMBER is 0 in the first kind of row, and in the other counts a document's files.
    """
    rows = bucket.read()
    rows = rows[np.lexsort(rows.T[[_NUMBER, _ORDER, _KEY]])]
    keys, orders, numbers = rows.T[:_START]
    starts, sizes, heads, files, max_tokens = rows.T[_START:].astype(np.int64)
    is_first = _document_starts(keys, sizes - heads - 1, max_tokens - heads - 1)
    is_last, places = np.roll(is_first, -1), np.arange(len(rows))
    firsts = np.maximum.accumulate(np.where(is_first, places, 0))
    skipped = np.where(is_first, 0, heads)
    starts, sizes = starts + skipped, sizes - skipped - ~is_last
    # A repository's first document keeps its rank when a file is added or edited.
    is_new = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    ranks = np.where(is_new, keys, splitmix64(keys + orders))[firsts]
    yield rows_of(numbers, 0, ranks, sizes, 0)
    yield rows_of(numbers[firsts], 1 + places - firsts, starts, sizes, files)


def _document_starts(
    keys: Rows, sizes: NDArray[np.int64], room: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return which files start a document: a repository's first, and each that would not fit."""
    is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    sums = np.append(0, sizes).cumsum()
    edges = np.append(np.flatnonzero(is_first), len(keys))
    too_large = np.diff(sums[edges]) > room[edges[:-1]]
    for at, stop in zip(edges[:-1][too_large].tolist(), edges[1:][too_large].tolist(), strict=True):
        while at < stop:
            is_first[at] = True
            at = max(at + 1, int(sums.searchsorted(sums[at] + room[at], "right")) - 1)
    return is_first


def _with_joined(part: Part, bucket: RowBucket) -> Part:
    rows = bucket.read()
    own, members = rows[rows[:, _MEMBER] == 0], rows[rows[:, _MEMBER] > 0]
    ranks, sizes, places = part["ranks"], part["sizes"], bucket.places_of(own)
    ranks[places], sizes[places] = own[:, _START_OR_RANK], own[:, _NEW_SIZE]
    members = members[np.lexsort(members.T[[_MEMBER, _TARGET]])]
    extents = np.empty(len(members), EXTENT)
    extents["start"], extents["size"], extents["file"] = members.T[_START_OR_RANK:]
    extents["continues"] = members[:, _MEMBER] > 1
    columns = {JOINED_EXTENTS: extents, FIRST_FILES: bucket.places_of(members)}
    return part.with_columns(ranks=ranks, sizes=sizes, **columns).with_codes(part["codes"])
