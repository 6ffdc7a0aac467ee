"""Locations on a local disk.

This module uses `os` directly: fsspec's local listing has no nanosecond times and skips folders
that it may not read, and importing fsspec would add a tenth of a second to every worker.
"""

import errno
import io
import os
import re
import shutil
import stat
import threading
from collections import deque
from collections.abc import Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, BinaryIO, Self

from dataprep_assets.errors import FileChangedError
from dataprep_assets.storage.location import FolderRole, Location, Stat

UNFINISHED = re.compile(r"\.dataprep-[0-9a-f]{16}\.tmp")

_SYNC_SECONDS, _SMALL_FILE = 0.05, 1 << 20


def unfinished_name() -> str:
    """Return a new temporary file name, which `gc` recognises if the file is left behind."""
    return f".dataprep-{os.urandom(8).hex()}.tmp"


class _ListedFile(io.FileIO):
    """A file that raises after any read at which it is no longer the version that was listed."""

    def __init__(self, path: str, listed: Stat) -> None:
        super().__init__(path)
        self._listed = listed

    def _require_listed(self) -> None:
        # A write changes the times first. The path may lead to another file by now.
        if _stat(os.fstat(self.fileno())) != self._listed:
            raise FileChangedError

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer)
        self._require_listed()
        return size

    def readall(self) -> bytes:
        data = super().readall()
        self._require_listed()
        return data


class _SyncedFile(io.BufferedWriter):
    """A file that is on the disk once its block has ended without an error.

    A large file is also synced from a thread as it grows, so that the last sync has little to do.
    For a small one, starting the thread would cost more than the writing.
    """

    def __init__(self, raw: io.FileIO, buffer_size: int) -> None:
        super().__init__(raw, buffer_size)
        self._written, self._done = 0, threading.Event()
        self._syncing: Future[None] | None = None

    def write(self, data: Any) -> int:
        self._written += (size := super().write(data))
        if self._written > _SMALL_FILE and not self._syncing:
            thread = ThreadPoolExecutor(1)
            self._syncing = thread.submit(self._keep_syncing)
            thread.shutdown(wait=False)
        return size

    def _keep_syncing(self) -> None:
        while not self._done.wait(_SYNC_SECONDS):
            os.fsync(self.fileno())

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        with closing(self):
            self._done.set()
            # A disk's error is reported only once, and perhaps to the syncing thread.
            failure = self._syncing and self._syncing.exception()
            if kind is None:
                if failure:
                    raise failure
                self.flush()
                os.fsync(self.fileno())


class LocalLocation(Location):
    def real(self) -> Self:
        return type(self)(os.path.realpath(self.url))

    def open(self) -> BinaryIO:
        return open(self.url, "rb")

    @contextmanager
    def open_version(self, listed: Stat) -> Iterator[BinaryIO]:
        with io.BufferedReader(_ListedFile(self.url, listed)) as stream:
            yield stream

    def read_version(self, listed: Stat) -> bytes:
        # A source tree has so many files that a stream's layers would cost more than the reading.
        with io.FileIO(self.url) as file:
            data = file.readall()
            if _stat(os.fstat(file.fileno())) != listed:
                raise FileChangedError
        return data

    def read_range(self, start: int, size: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(size)

    @contextmanager
    def create(self, *, durable: bool = True) -> Iterator[BinaryIO]:
        folder = self.parent
        os.makedirs(folder.url, exist_ok=True)
        unfinished = folder / unfinished_name()
        try:
            raw = io.FileIO(unfinished.url, "x")
            # As in `open`, the buffer is the file system's block, which is megabytes on NFS.
            size = max(io.DEFAULT_BUFFER_SIZE, os.fstat(raw.fileno()).st_blksize)
            with (_SyncedFile if durable else io.BufferedWriter)(raw, size) as stream:
                yield stream
            os.replace(unfinished.url, self.url)
        except BaseException:
            unfinished.remove()
            raise

    def stat(self) -> Stat | None:
        try:
            status = os.stat(self.url)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _stat(status) if stat.S_ISREG(status.st_mode) else None

    def is_folder(self) -> bool:
        return os.path.isdir(self.url)

    def names(self) -> list[str]:
        try:
            return os.listdir(self.url)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self) -> dict[str, int]:
        sizes = {}
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.url) as entries:
            for entry in entries:
                try:
                    sizes[entry.name] = entry.stat().st_size
                except FileNotFoundError:
                    continue
        return sizes

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        return self.search(depth, lambda path: "")

    def search(self, depth: int | None, role_of: FolderRole) -> dict[str, Stat]:
        """Return the files. Links are followed last, so that a folder's real path is preferred."""
        files: dict[str, Stat] = {}
        entered: set[tuple[str, Hashable]] = set()
        top = os.path.realpath(self.url).rstrip("/")
        folders, links = deque([("", top)]), deque[tuple[str, str]]()
        while folders or links:
            prefix, real = (folders or links).popleft()
            if (role := role_of(prefix.rstrip("/"))) is None or (real, role) in entered:
                continue
            entered.add((real, role))
            is_linked = f"{real}/" != f"{top}/{prefix}"
            for entry in _entries(f"{self.url}/{prefix}"):
                path, is_link = prefix + entry.name, entry.is_symlink()
                target = os.path.realpath(entry.path) if is_link else f"{real}/{entry.name}"
                try:
                    status = entry.stat()
                except OSError as error:
                    if error.errno not in (errno.ENOENT, errno.ELOOP):
                        raise
                    # A broken link stays listed, so that reading it fails with its name.
                    with suppress(FileNotFoundError):
                        files[path] = replace(_stat(os.lstat(entry.path)), is_broken_link=True)
                    continue
                if stat.S_ISREG(status.st_mode):
                    files[path] = _stat(status, target if is_link or is_linked else "")
                elif stat.S_ISDIR(status.st_mode) and path.count("/") + 1 != depth:
                    (links if is_link else folders).append((f"{path}/", target))
        return files

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.url)

    def link_to(self, target: Location) -> None:
        os.makedirs(target.parent.url, exist_ok=True)
        target.remove()
        try:
            os.link(self.url, target.url)
        except OSError:  # Not every file system has hard links.
            self.copy_to(target)

    def leave_memory(self) -> None:
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError), self.open() as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self.url)

    def remove_tree(self) -> None:
        shutil.rmtree(self.url, ignore_errors=True)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)
    return []


def _stat(status: os.stat_result, real_path: str = "") -> Stat:
    # `cp -p` and rsync set mtime back; nothing can set ctime.
    stamp = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Stat(status.st_size, stamp, status.st_ctime, real_path=real_path)
