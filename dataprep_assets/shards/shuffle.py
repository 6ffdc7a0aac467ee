"""Puts sequences in their shuffled order through storage, in bounded memory.

A sequence's place follows from the seed and its number alone. Each task of the first pass packs
some sequences and spills them sorted by place, so what belongs to a range of places lies together
in every spill, and is read back in one request. A pass splits the places into at most `fan_out`
ranges, which keeps those reads large; data too big for that is split again by a further pass.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards.order import Indices, permute
from dataprep_assets.shards.pack import Pack
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.engines import Ids


@dataclass(frozen=True)
class Limits:
    task_bytes: int = 32 << 20
    fan_out: int = 256


@dataclass(frozen=True)
class Group:
    """The sequences for the places from `start` up to `stop`: some rows of each of some spills."""

    start: int
    stop: int
    row: np.dtype[np.void]
    spills: Sequence[Location]
    firsts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def pieces(self) -> Iterator[NDArray[np.void]]:
        size = self.row.itemsize
        spans = zip(self.spills, self.firsts.tolist(), self.ends.tolist(), strict=True)
        for spill, first, end in spans:
            if first < end:
                yield np.frombuffer(spill.read_range(first * size, (end - first) * size), self.row)

    def in_order(self) -> Ids:
        ids = np.empty(self.stop - self.start, self.row["ids"])
        seen = np.zeros(len(ids), np.int64)
        for piece in self.pieces():
            at = piece["place"].astype(np.int64) - self.start
            ids[at] = piece["ids"]
            np.add.at(seen, at, 1)
        if not (seen == 1).all():
            raise DataprepError("the shuffle's temporary files are damaged. Build again.")
        return ids

    def parts(self, most: int) -> Iterator["Group"]:
        """Splits by spill, into parts of about `most` rows."""
        part_of = (np.cumsum(self.ends - self.firsts) - 1).clip(0) // most
        cuts = [0, *(np.flatnonzero(np.diff(part_of)) + 1).tolist(), len(part_of)]
        for some in (slice(*cut) for cut in pairwise(cuts)):
            firsts, ends = self.firsts[some], self.ends[some]
            yield Group(self.start, self.stop, self.row, self.spills[some], firsts, ends)


@dataclass(frozen=True)
class _Spilled:
    cuts: NDArray[np.int64]
    id_sum: int


@dataclass(frozen=True)
class Shuffled:
    groups: list[Group]
    id_sum: int
    """Of all ids that went in, to compare with what is written."""


def row_type(length: int, width: int) -> np.dtype[np.void]:
    return np.dtype([("place", "<u8"), ("ids", f"<u{width}", (length,))])


def passes(groups: int, limits: Limits) -> int:
    """How many times the sequences are spilled."""
    return 1 if groups <= limits.fan_out else 1 + passes(-(-groups // limits.fan_out), limits)


def shuffle(
    packs: Sequence[Pack],
    edges: list[int],
    seed: int,
    scratch: Location,
    pool: Pool,
    limits: Limits,
    advance: Advance,
) -> Shuffled:
    """One group between each two of `edges`, which run from 0 to the number of sequences."""
    row = row_type(packs[0].length, packs[0].spans[0].file.width)
    Load = Callable[[], tuple[Indices, Ids]]
    ranges: list[tuple[list[int], list[Load]]]
    ranges = [(edges, [partial(_packed, pack, edges[-1], seed) for pack in packs])]
    id_sum = 0
    total = passes(len(edges) - 1, limits)
    for level in range(total):
        stride = limits.fan_out ** (total - level - 1)
        following, groups = [], []
        for number, (fine, loads) in enumerate(ranges):
            coarse = [*fine[:-1:stride], fine[-1]]
            spills = [scratch / f"{level}/{number}-{index}" for index in range(len(loads))]
            tasks = [
                partial(_spill, *task, row, coarse) for task in zip(loads, spills, strict=True)
            ]
            done = pool.map(tasks, advance)
            id_sum += sum(spilled.id_sum for spilled in done) if level == 0 else 0
            cuts = np.stack([spilled.cuts for spilled in done])
            for index, (start, stop) in enumerate(pairwise(coarse)):
                group = Group(start, stop, row, spills, cuts[:, index], cuts[:, index + 1])
                if stride == 1:
                    groups.append(group)
                    continue
                again: list[Load] = [partial(_reread, part) for part in group.parts(packs[0].count)]
                following.append((fine[index * stride : (index + 1) * stride + 1], again))
        if level:
            (scratch / str(level - 1)).remove_tree()
        ranges = following
    return Shuffled(groups, id_sum)


def _packed(pack: Pack, total: int, seed: int) -> tuple[Indices, Ids]:
    numbers = np.arange(pack.first, pack.first + pack.count, dtype=np.uint64)
    return permute(numbers, total, seed), pack.read()


def _reread(part: Group) -> tuple[Indices, Ids]:
    rows = np.concatenate([np.empty(0, part.row), *part.pieces()])
    return rows["place"], rows["ids"]


def _spill(
    load: Callable[[], tuple[Indices, Ids]],
    spill: Location,
    row: np.dtype[np.void],
    edges: list[int],
) -> _Spilled:
    places, ids = load()
    order = np.argsort(places)
    step = max(1, (1 << 20) // row.itemsize)
    with spill.create(durable=False) as stream:
        for start in range(0, len(order), step):
            some = order[start : start + step]
            rows = np.empty(len(some), row)
            rows["place"], rows["ids"] = places[some], ids[some]
            stream.write(rows.view(np.uint8).data)
    progress.advance(ids.size)
    cuts = np.searchsorted(places[order], np.array(edges, np.uint64))
    return _Spilled(cuts, int(ids.sum(dtype=np.uint64)))
