"""Locations on a local disk.

This goes to `os` directly: fsspec's local listing has no nanosecond times, passes over folders
that it may not read, and importing it would add a tenth of a second to every worker.
"""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Self

from dataprep_assets.storage.location import Location, Stat

UNFINISHED = re.compile(r"\.dataprep-[0-9a-f]{16}\.tmp")


def unfinished_name() -> str:
    """A new name that `gc` knows for a leftover."""
    return f".dataprep-{os.urandom(8).hex()}.tmp"


class LocalLocation(Location):
    def real(self) -> Self:
        return type(self)(os.path.realpath(self.url))

    def open(self) -> BinaryIO:
        return open(self.url, "rb")

    def read_range(self, start: int, size: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(size)

    @contextmanager
    def create(self, *, durable: bool = True) -> Iterator[BinaryIO]:
        os.makedirs(self.parent.url, exist_ok=True)
        unfinished = self.parent / unfinished_name()
        try:
            with open(unfinished.url, "xb") as stream:
                yield stream
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            os.replace(unfinished.url, self.url)
        except BaseException:
            unfinished.remove()
            raise

    def stat(self) -> Stat | None:
        try:
            found = os.stat(self.url)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _stat(found) if stat.S_ISREG(found.st_mode) else None

    def is_folder(self) -> bool:
        return os.path.isdir(self.url)

    def names(self) -> list[str]:
        try:
            return os.listdir(self.url)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        if not self.is_folder():
            return {}
        top = os.stat(self.url)
        return dict(self._walk("", depth, frozenset([(top.st_dev, top.st_ino)])))

    def _walk(
        self, prefix: str, depth: int | None, above: frozenset[tuple[int, int]]
    ) -> Iterator[tuple[str, Stat]]:
        for name in self.names():
            child = self / name
            try:
                found = os.stat(child.url)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ELOOP):
                    raise
                # A broken link stays listed, so that reading it fails by name.
                with suppress(FileNotFoundError):
                    yield prefix + name, _stat(os.lstat(child.url))
                continue
            identity = (found.st_dev, found.st_ino)
            if stat.S_ISREG(found.st_mode):
                yield prefix + name, _stat(found)
            elif stat.S_ISDIR(found.st_mode) and depth != 1 and identity not in above:
                yield from child._walk(f"{prefix}{name}/", depth and depth - 1, above | {identity})

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.url)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self.url)

    def remove_tree(self) -> None:
        shutil.rmtree(self.url, ignore_errors=True)


def _stat(found: os.stat_result) -> Stat:
    # `cp -p` and rsync set mtime back; nothing can set ctime.
    return Stat(found.st_size, f"{found.st_mtime_ns}-{found.st_ctime_ns}", found.st_ctime)
