"""Takes the checksum of a file as it is written, and checks it as it is read.

A checksum is the file's size and its 128-bit XXH3, as in "2048:9f…".
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, cast

import xxhash

from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.location import Location

_CHUNK = 4 << 20
_SMALL_FILE = 16 << 20


class Writable(Protocol):
    """The part of a location that writes a file."""

    def create(self) -> AbstractContextManager[BinaryIO]: ...

    def write(self, data: bytes) -> None: ...


class _Hashing(io.BufferedIOBase):
    """A stream that hashes what is written to it, and passes that on to `target`."""

    def __init__(self, target: BinaryIO | None = None) -> None:
        self._target, self._digest, self._size = target, xxhash.xxh3_128(), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        self._digest.update(data)
        self._size += (size := memoryview(data).nbytes)
        if self._target:
            self._target.write(data)
        return size

    def take(self, file: Location) -> None:
        with file.open() as stream:
            while chunk := stream.read(_CHUNK):
                self.write(chunk)

    @property
    def checksum(self) -> str:
        return f"{self._size}:{self._digest.hexdigest()}"


def checksum_of(file: Location) -> str:
    (hashing := _Hashing()).take(file)
    return hashing.checksum


def checksums_below(folder: Location, paths: Iterable[str]) -> dict[str, str]:
    return {path: checksum_of(folder / path) for path in paths}


def size_in(checksum: str) -> int:
    return int(checksum.partition(":")[0])


@dataclass
class ChecksummedOutput:
    """A file to be written, whose checksum is known once it has been."""

    location: Location
    checksum: str = ""

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        with self.location.create() as stream:
            yield cast(BinaryIO, hashing := _Hashing(stream))
        self.checksum = hashing.checksum

    def write(self, data: bytes) -> None:
        with self.create() as stream:
            stream.write(data)


@dataclass(frozen=True)
class CheckedFile:
    """A stored file that gives out no byte unless all of it is as it was written."""

    location: Location
    checksum: str

    @contextmanager
    def _checking(self, target: BinaryIO | None = None) -> Iterator[_Hashing]:
        try:
            yield (hashing := _Hashing(target))
        except FileNotFoundError:
            raise DamagedError(self.location.url, "it is missing") from None
        if hashing.checksum != self.checksum:
            size, expected = hashing.tell(), size_in(self.checksum)
            problem = f"it has {size:,} bytes, not {expected:,}" if size != expected else None
            raise DamagedError(self.location.url, problem or "its checksum is not the receipt's")

    def check(self) -> None:
        with self._checking() as hashing:
            hashing.take(self.location)

    def read(self) -> bytes:
        with self._checking() as hashing:
            hashing.write(data := self.location.read())
        return data

    def open(self) -> BinaryIO:
        if size_in(self.checksum) < _SMALL_FILE:
            return io.BytesIO(self.read())
        self.check()
        # The streams of remote stores read lines slowly, and lack some of a file's methods.
        return io.BufferedReader(cast(io.RawIOBase, self.location.open()), 1 << 20)

    def copy_to(self, target: Location) -> None:
        """Copy the file. If it is damaged, the target stays as it was."""
        with target.create() as stream, self._checking(stream) as hashing:
            hashing.take(self.location)
