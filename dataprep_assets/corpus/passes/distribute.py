"""Shares a large compressed file among workers, and decompresses it only once.

One task, the reader, reads the file and cuts it into pieces of unparsed blocks. It leaves pieces in
the scratch folder for other tasks. Whenever enough are waiting there it converts a piece itself, so
few pieces lie there and no task ever waits for another. The results stay until they are merged.
"""

import pickle
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Generic

import xxhash

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.rows import DAMAGED_SCRATCH
from dataprep_assets.corpus.formats.reader import unparsed_blocks
from dataprep_assets.corpus.passes.jobs import FilePass, R
from dataprep_assets.corpus.records import LazyBlock
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location

_MAX_BLOCKS = 8
_TRANSFERS = 4
"""This many pieces are written or read at once, since an object store is slow to answer each."""
_POLL_SECONDS = 0.02, 0.25
"""The shortest and the longest pause between the driver's listings of new pieces."""


def convert_distributed(
    conversion: FilePass[R], workers: int, pool: Pool, folder: Location, advance: Advance
) -> R:
    # A block holds 1 MB of text, which is about a quarter of that when compressed.
    blocks = min(_MAX_BLOCKS, max(1, conversion.file.stat.size // (workers << 20)))
    shared = _Pieces(conversion, folder)
    started, tasks = time.monotonic(), dict[str, Future[None]]()
    reader = pool.submit(partial(shared.distribute, blocks, 2 * (workers - 1)), advance)
    try:
        is_read = False
        while not is_read:
            pause = min(_POLL_SECONDS[1], _POLL_SECONDS[0] + (time.monotonic() - started) / 100)
            is_read = bool(wait([reader], pause).done)
            for name in sorted(shared.waiting() - tasks.keys(), key=int):
                tasks[name] = pool.submit(partial(shared.convert, int(name)))
        pieces, seconds = reader.result()
        for task in tasks.values():
            task.result()
        return pool.submit(partial(shared.merge, pieces, seconds)).result()
    finally:
        started_tasks: list[Future[Any]] = [reader, *tasks.values()]
        wait([task for task in started_tasks if not task.cancel()])
        folder.remove_tree()


@dataclass(frozen=True)
class _Pieces(Generic[R]):
    """The tasks on one file. If a worker dies its task runs again, and skips what is done."""

    conversion: FilePass[R]
    folder: Location

    def _piece(self, number: int) -> Location:
        return self.folder / f"pieces/{number}"

    def _result(self, number: int) -> Location:
        return self.folder / f"results/{number}"

    def waiting(self) -> set[str]:
        return set(filter(str.isdecimal, (self.folder / "pieces").names()))

    def distribute(self, blocks_per_piece: int, max_waiting: int) -> tuple[int, float]:
        """Return the number of pieces, and the seconds taken."""
        started, number, conversion = time.monotonic(), 0, self.conversion
        blocks = unparsed_blocks(conversion.file, conversion.reading, progress.advance)
        # An earlier try may have distributed some. A piece is removed only after its result is
        # written, so the pieces are listed first.
        distributed = self.waiting() | set((self.folder / "results").names())
        waiting, uploads = len(self.waiting()), deque[Future[None]]()
        with ThreadPoolExecutor(_TRANSFERS) as threads:
            while piece := list(islice(blocks, blocks_per_piece)):
                while uploads and (uploads[0].done() or len(uploads) >= _TRANSFERS):
                    uploads.popleft().result()
                if waiting >= max_waiting:
                    waiting = len(uploads) + len(self.waiting())
                if str(number) not in distributed and waiting < max_waiting:
                    uploads.append(threads.submit(_save, self._piece(number), piece))
                    waiting += 1
                elif str(number) not in distributed:
                    self._convert(number, piece)
                number += 1
            for upload in uploads:
                upload.result()
        return number, time.monotonic() - started

    def convert(self, number: int) -> None:
        if not self._result(number).stat():
            self._convert(number, _load(self._piece(number)))
        self._piece(number).remove()

    def _convert(self, number: int, piece: Sequence[LazyBlock]) -> None:
        convert = self.conversion.convert_block
        blocks = [convert(lazy(), first=number == at == 0) for at, lazy in enumerate(piece)]
        _save(self._result(number), blocks)

    def merge(self, pieces: int, seconds: float) -> R:
        def blocks() -> Iterator[Any]:
            for first in range(0, pieces, _TRANSFERS):
                files = map(self._result, range(pieces)[first : first + _TRANSFERS])
                with ThreadPoolExecutor(_TRANSFERS) as threads:
                    for piece in threads.map(_load, files):
                        yield from piece

        return self.conversion.store(blocks(), time.monotonic() - seconds)


def _save(file: Location, values: Sequence[object]) -> None:
    data = pickle.dumps(values, pickle.HIGHEST_PROTOCOL)
    with file.create(durable=False) as stream:
        stream.writelines([xxhash.xxh3_64_digest(data), data])


def _load(file: Location) -> list[Any]:
    data = memoryview(file.read())
    if xxhash.xxh3_64_digest(data[8:]) != data[:8]:
        raise DataprepError(DAMAGED_SCRATCH)
    return list(pickle.loads(data[8:]))
