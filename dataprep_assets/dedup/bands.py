"""Finds the groups of documents that share a band's key, through the exchange.

A document is named by one number, made of its file's number and its line. The result is a file for
each range of keys, with a row for each member of each group. Groups are stored, and not clusters,
because a document that a filter drops must not link two others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Bucket, Limits, exchange
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.checksums import CheckedFile, size_in
from dataprep_assets.storage.location import Location

MEMBER = np.dtype([("group", "<u8"), ("document", "<u8")])
"""In the exchange, `group` is the band's key. In the result, it counts a file's groups from 0."""

_LINE_BITS = 40
_LIMITS = Limits(task_bytes=8 << 20)


def document_numbers(file: int, lines: NDArray[Any]) -> NDArray[np.uint64]:
    return lines.astype(np.uint64) + np.uint64(file << _LINE_BITS)


@dataclass(frozen=True)
class Grouped:
    groups: list[int]
    """The number of groups in each file of the result."""
    members: int


@dataclass(frozen=True)
class _Members:
    rows: NDArray[np.void]

    @property
    def keys(self) -> NDArray[np.uint64]:
        return self.rows["group"]

    def checksum(self) -> int:
        return int((self.keys ^ self.rows["document"]).sum())

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        stream.write(self.rows[order].tobytes())
        return np.full(len(order), MEMBER.itemsize)


def find_groups(
    files: Sequence[CheckedFile],
    bands: int,
    output: Callable[[int], Location],
    scratch: Location,
    pool: Pool,
    advance: Advance,
    limits: Limits = _LIMITS,
) -> Grouped:
    """Write the groups among the documents of these signature files."""
    loads, size, total = [list[tuple[int, CheckedFile]]()], 0, 0
    for number, file in enumerate(files):
        # Each key gains the document's number.
        own = 2 * size_in(str(file.checksum))
        if size and size + own > limits.task_bytes:
            loads, size = [*loads, []], 0
        loads[-1].append((number, file))
        size, total = size + own, total + own
    count = 1 + total // limits.task_bytes
    edges = [(n << 64) // count for n in range(count + 1)]
    tasks = [partial(_load, some, bands, limits.task_bytes) for some in loads]
    exchanged = exchange(tasks, _parse, edges, scratch, pool, limits, advance)
    gathers = [partial(_gather, one, output(n), limits) for n, one in enumerate(exchanged.buckets)]
    groups, members, checksums = zip(*pool.map(gathers), strict=True)
    if (sum(checksums) - exchanged.checksum) % (1 << 64):
        raise DataprepError("the bands that were read back are not those that were written.")
    return Grouped(list(groups), sum(members))


def _parse(data: bytes) -> _Members:
    return _Members(np.frombuffer(data, MEMBER))


def _load(files: Sequence[tuple[int, CheckedFile]], bands: int, most: int) -> Iterator[_Members]:
    parts, row_bytes = [np.empty(0, MEMBER)], 8 + 8 * bands
    for number, file in files:
        with file.open() as stream:
            while data := stream.read(row_bytes * (1 + most // (2 * row_bytes))):
                if sum(part.nbytes for part in parts) + 2 * len(data) > most:
                    yield _Members(np.concatenate(parts))
                    parts = []
                signed = np.frombuffer(data, "<u8").reshape(-1, 1 + bands)
                parts.append(rows := np.empty(len(signed) * bands, MEMBER))
                rows["group"] = signed[:, 1:].ravel()
                rows["document"] = document_numbers(number, signed[:, 0]).repeat(bands)
    yield _Members(np.concatenate(parts))


def _gather(bucket: Bucket, target: Location, limits: Limits) -> tuple[int, int, int]:
    """Return the groups, the members and the checksum. One key may fill many parts of a bucket."""
    parts = list(bucket.parts(limits.task_bytes))
    seen = shared = np.empty(0, np.uint64)
    for part in parts:
        last = _parse(b"".join(part.pieces()))
        keys = np.sort(np.concatenate([seen, last.keys]))
        is_repeat = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
        seen, shared = keys[~is_repeat], np.union1d(shared, keys[is_repeat])
    members = checksum = 0
    with target.create() as stream:
        for part in parts:
            batch = last if part is parts[-1] else _parse(b"".join(part.pieces()))
            places, is_shared = positions_in(shared, batch.keys)
            rows = batch.rows[is_shared]
            rows["group"] = places[is_shared]
            stream.write(rows.tobytes())
            members, checksum = members + len(rows), checksum + batch.checksum()
    return len(shared), members, checksum


def positions_in(
    ordered: NDArray[np.uint64], values: NDArray[np.uint64]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return where values lie in a sorted array, and which of them are in it."""
    places = ordered.searchsorted(values)
    found = places < len(ordered)
    found[found] = ordered[places[found]] == values[found]
    return places, found
