"""The extents file: which ranges of which token files make a dataset's stream of ids.

The file has these sections, which are little-endian and unpadded:

    extents   a row each, in the stream's order. The size is negative if the extent `continues`
    pages     a PAGE row for each run of extents, so that a reader takes only those it needs
    footer    MAGIC, then as uint64 the version, the number of pages and their 64-bit XXH3
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import DATA_VERSION

Rows = NDArray[np.void]

MAGIC = b"DPEXTENT"
PADDING = -1
"""The file number of an extent that stands for padding."""
_STORED = np.dtype([("file", "<i4"), ("start", "<i8"), ("size", "<i8")])
EXTENT = np.dtype([*_STORED.descr, ("continues", "?")])
"""An extent that `continues` is a further file of the repository in the extent before it."""
PAGE = np.dtype(
    [
        *((name, "<i8") for name in ("first_row", "rows", "start", "stop", "low", "high")),
        ("checksum", "<u8"),
    ]
)
"""A page covers the stream from `start` up to `stop`, and files numbered `low` to `high`."""
_FOOTER = struct.Struct("<8s3Q")
_PAGE_ROWS, _PAGE_IDS = 4096, 1 << 24
_PAGES_PER_BATCH = 128


def extents_of(file: int, starts: Iterable[int], sizes: Iterable[int]) -> Rows:
    columns = np.broadcast_arrays(file, np.asarray(starts), np.asarray(sizes), False)
    return np.rec.fromarrays(columns, EXTENT)


def _encoded(rows: Rows) -> bytes:
    sizes = np.where(rows["continues"], -rows["size"], rows["size"])
    return np.rec.fromarrays([rows["file"], rows["start"], sizes], _STORED).tobytes()


def _decoded(data: memoryview) -> Rows:
    stored = np.frombuffer(data, _STORED)
    rows = np.empty(len(stored), EXTENT)
    rows["file"], rows["start"] = stored["file"], stored["start"]
    rows["size"], rows["continues"] = np.abs(stored["size"]), stored["size"] < 0
    return rows


def write_extents(file: Location, batches: Iterable[Rows]) -> str:
    """Write an extents file, and return a digest of its content."""
    pages = []
    first = at = 0
    with file.create() as stream:
        for rows in _split_into_pages(batches):
            data, stop = _encoded(rows), at + int(rows["size"].sum())
            files = np.where(rows["file"] == PADDING, max(0, rows["file"].max()), rows["file"])
            stream.write(data)
            checksum = xxhash.xxh3_64_intdigest(data)
            pages.append((first, len(rows), at, stop, files.min(), files.max(), checksum))
            first, at = first + len(rows), stop
        index = np.array(pages, PAGE).tobytes()
        stream.write(index)
        index_checksum = xxhash.xxh3_64_intdigest(index)
        stream.write(_FOOTER.pack(MAGIC, DATA_VERSION, len(pages), index_checksum))
    return xxhash.xxh3_128_hexdigest(index)


def _split_into_pages(batches: Iterable[Rows]) -> Iterator[Rows]:
    pending = np.empty(0, EXTENT)
    for batch in batches:
        pending = np.concatenate([pending, batch[batch["size"] > 0]])
        while True:
            enough = np.searchsorted(np.cumsum(pending["size"][:_PAGE_ROWS]), _PAGE_IDS)
            if (count := min(_PAGE_ROWS, int(enough) + 1)) > len(pending):
                break
            yield pending[:count]
            pending = pending[count:]
    if len(pending):
        yield pending


@dataclass(frozen=True)
class Extents:
    """A view of some or all pages of an extents file."""

    location: Location
    pages: Rows
    numbers: NDArray[np.int64] | None = None
    """For each file number that is stored, the number to give in its place. PADDING comes last."""

    @classmethod
    def open(cls, file: Location) -> "Extents":
        stat = file.stat()
        if not stat or (end := stat.size - _FOOTER.size) < 0:
            _raise_damaged(file)
        magic, _, count, checksum = _FOOTER.unpack(file.read_range(end, _FOOTER.size))
        if magic != MAGIC or count * PAGE.itemsize > end:
            _raise_damaged(file)
        index = file.read_range(end - count * PAGE.itemsize, count * PAGE.itemsize)
        if xxhash.xxh3_64_intdigest(index) != checksum:
            _raise_damaged(file)
        return cls(file, np.frombuffer(index, PAGE))

    @property
    def total(self) -> int:
        """Return the place in the stream at which the last page ends."""
        return int(self.pages["stop"][-1]) if len(self.pages) else 0

    def renumbered(self, old: Sequence[int], new: Sequence[int]) -> "Extents":
        """Return a view in which the files with the `old` numbers, in rising order, have `new`."""
        numbers, pages = np.zeros(max(old) + 2, np.int64), self.pages.copy()
        numbers[[*old, PADDING]] = [*new, PADDING]
        for bound in ("low", "high"):
            pages[bound] = numbers[pages[bound]]
        return Extents(
            self.location, pages, numbers if self.numbers is None else numbers[self.numbers]
        )

    def digest(self) -> str:
        """Return a hash of the extents."""
        digest = xxhash.xxh3_128()
        for rows in self.batches():
            digest.update(_encoded(rows))
        return digest.hexdigest()

    def batches(self, starts: range | None = None) -> Iterator[Rows]:
        """Yield the extents in bounded memory: all, or those that start in a part of the stream."""
        starts = range(self.total) if starts is None else starts
        pages = self.around(starts.start, starts.stop).pages
        for first in range(0, len(pages), _PAGES_PER_BATCH):
            rows, places = replace(self, pages=pages[first : first + _PAGES_PER_BATCH]).read()
            yield rows[(starts.start <= places) & (places < starts.stop)]

    @property
    def files(self) -> range:
        return range(self.pages["low"].min(), self.pages["high"].max() + 1)

    def around(self, start: int, stop: int) -> "Extents":
        """Return the pages that overlap the stream from `start` up to `stop`."""
        first = np.searchsorted(self.pages["stop"], start, "right")
        return replace(self, pages=self.pages[first : np.searchsorted(self.pages["start"], stop)])

    def with_file(self, file: int) -> "Extents":
        return self.with_files(file, file)

    def with_files(self, first: int, last: int) -> "Extents":
        holding = (self.pages["low"] <= last) & (first <= self.pages["high"])
        return replace(self, pages=self.pages[holding])

    def copies(self, file: int, ends: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return how often the stream has each document of a file, given where those end."""
        rows = self.with_file(file).read()[0]
        rows, steps = rows[rows["file"] == file], np.zeros(len(ends) + 1, np.int64)
        np.add.at(steps, np.searchsorted(ends, rows["start"], "right"), 1)
        np.add.at(steps, np.searchsorted(ends, rows["start"] + rows["size"]) + 1, -1)
        return np.cumsum(steps[:-1])

    def read(self) -> tuple[Rows, NDArray[np.int64]]:
        """Return the extents and their starts in the stream. Adjacent pages take one request."""
        rows, places = [np.empty(0, EXTENT)], [np.empty(0, np.int64)]
        gaps = self.pages["start"][1:] != self.pages["stop"][:-1]
        for run in filter(len, np.split(self.pages, np.flatnonzero(gaps) + 1)):
            sizes = run["rows"] * _STORED.itemsize
            start = int(run["first_row"][0]) * _STORED.itemsize
            data = memoryview(self.location.read_range(start, int(sizes.sum())))
            for page, size, end in zip(run, sizes, np.cumsum(sizes), strict=True):
                if xxhash.xxh3_64_intdigest(data[end - size : end]) != page["checksum"]:
                    _raise_damaged(self.location)
            rows.append(_decoded(data))
            if self.numbers is not None:
                rows[-1]["file"] = self.numbers[rows[-1]["file"]]
            places.append(run["start"][0] + np.cumsum(rows[-1]["size"]) - rows[-1]["size"])
        return np.concatenate(rows), np.concatenate(places)

    def between(self, start: int, stop: int) -> tuple[Rows, NDArray[np.int64]]:
        """Return the extents cut to this part of the stream, and where each starts in the part."""
        rows, places = self.around(start, stop).read()
        firsts, ends = places.clip(start, stop), (places + rows["size"]).clip(start, stop)
        rows["start"] += firsts - places
        rows["size"] = ends - firsts
        return rows[ends > firsts], firsts[ends > firsts] - start


def _raise_damaged(file: Location) -> NoReturn:
    raise DamagedError(file.url, "it is missing, or a part of it does not have its checksum")
