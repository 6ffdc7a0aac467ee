"""The base classes of remote locations: those behind an fsspec URL, and read-only ones."""

import errno
import os
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from typing import Any, BinaryIO, NoReturn, cast

import fsspec
from fsspec.spec import AbstractBufferedFile

from dataprep_assets.errors import FileChangedError, SettingsError
from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.storage.retries import retry_while_busy

BLOCK_BYTES = 8 << 20

_Fetch = Callable[[int, int], bytes]
_TIME_FIELDS = ("LastModified", "last_modified", "mtime", "updated", "created")


class _RangeReader(AbstractBufferedFile):  # type: ignore[misc]
    def __init__(self, url: str, size: int, fetch: _Fetch, release: Callable[[], None]) -> None:
        self._fetch, self._release = fetch, release
        super().__init__(None, url, block_size=BLOCK_BYTES, size=size)

    def close(self) -> None:
        self._release()
        super().close()

    def _fetch_range(self, start: int, end: int) -> bytes:
        size = min(end, self.size) - start
        if len(data := self._fetch(start, size) if size > 0 else b"") != max(0, size):
            raise FileChangedError
        return data


def read_by_ranges(
    url: str, size: int, fetch: _Fetch, release: Callable[[], None] = lambda: None
) -> BinaryIO:
    """Return a buffered stream of a file, given a function that reads `size` bytes from `start`."""
    return cast(BinaryIO, _RangeReader(url, size, fetch, release))


class ReadOnlyLocation(Location):
    """A location on the hub or a web server, which is an input and is never written."""

    @abstractmethod
    def _open(self, listed: Stat) -> BinaryIO:
        """Open a stream that gives only the version that was listed."""

    def open(self) -> BinaryIO:
        if not (stat := self.stat()):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        return self._open(stat)

    @contextmanager
    def open_version(self, listed: Stat) -> Iterator[BinaryIO]:
        with self._open(listed) as stream:
            yield stream

    def names(self) -> list[str]:
        return list(self.walk(1))

    def _refuse(self) -> NoReturn:
        raise SettingsError(f"{self} can only be read. Write to a folder, or to S3.")

    def create(self, *, durable: bool = True) -> AbstractContextManager[BinaryIO]:
        self._refuse()

    def remove(self) -> None:
        self._refuse()

    def remove_tree(self) -> None:
        self._refuse()


class RemoteLocation(Location):
    """A location in any store that fsspec supports."""

    @contextmanager
    def _filesystem(self) -> Iterator[tuple[Any, str]]:
        """Yield the file system and the path in it. Subclasses also reword the block's errors."""
        try:
            filesystem, path = fsspec.core.url_to_fs(self.url)
        except (ValueError, ImportError) as error:
            raise SettingsError(f"{self}: {error}") from None
        yield filesystem, path

    @contextmanager
    def _uncached(self) -> Iterator[tuple[Any, str]]:
        """Yield the file system without cached listings, which hide other processes' writes."""
        with self._filesystem() as (filesystem, path):
            filesystem.invalidate_cache()
            yield filesystem, path

    def open(self) -> BinaryIO:
        with self._uncached() as (filesystem, path):
            return cast(BinaryIO, filesystem.open(path, "rb", block_size=BLOCK_BYTES))

    def read_from(self, start: int) -> bytes:
        with self._uncached() as (filesystem, path):
            return bytes(filesystem.cat_file(path, start=start or None))

    def read_range(self, start: int, size: int) -> bytes:
        with self._uncached() as (filesystem, path):
            return bytes(filesystem.cat_file(path, start=start, end=start + size)) if size else b""

    @contextmanager
    def create(self, *, durable: bool = True) -> Iterator[BinaryIO]:
        # Closing an fsspec stream commits it even after an error, so upload a finished file.
        with tempfile.NamedTemporaryFile() as staged:
            yield cast(BinaryIO, staged)
            staged.flush()
            self._upload(staged.name)

    @retry_while_busy
    def _upload(self, local: str) -> None:
        with self._uncached() as (filesystem, path):
            filesystem.put_file(local, path)

    def stat(self) -> Stat | None:
        with self._uncached() as (filesystem, path):
            try:
                info = filesystem.info(path)
            except FileNotFoundError:
                return None
        return self._stat(info) if info["type"] == "file" else None

    def is_folder(self) -> bool:
        with self._uncached() as (filesystem, path):
            return bool(filesystem.isdir(path))

    def names(self) -> list[str]:
        with self._uncached() as (filesystem, path):
            try:
                paths = filesystem.ls(path, detail=False)
            except FileNotFoundError:
                return []
        return [name.rstrip("/").rpartition("/")[2] for name in paths if name.rstrip("/") != path]

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        with self._uncached() as (filesystem, path):
            infos = filesystem.find(path, maxdepth=depth, detail=True)
        prefix = path.rstrip("/") + "/"
        return {
            name.removeprefix(prefix): self._stat(info)
            for name, info in infos.items()
            if info["type"] == "file" and name.startswith(prefix) and not name.endswith("/")
        }

    def link_to(self, target: Location) -> None:
        """Have the store copy the file, so that no byte of it passes through this machine."""
        with (
            self._uncached() as (filesystem, path),
            self.__class__(target.url)._filesystem() as (_, copy),
        ):
            filesystem.cp_file(path, copy)

    def remove(self) -> None:
        with self._uncached() as (filesystem, path), suppress(FileNotFoundError):
            filesystem.rm_file(path)

    def remove_tree(self) -> None:
        # fsspec's recursive removal would read brackets in a path as a glob.
        for path in self.walk():
            (self / path).remove()

    def _stat(self, info: dict[str, Any]) -> Stat:
        changed = next(filter(None, map(info.get, _TIME_FIELDS)), None)
        seconds = changed.timestamp() if isinstance(changed, datetime) else changed
        tag = info.get("ETag") or info.get("etag")
        seconds = seconds if isinstance(seconds, int | float) else 0.0
        return Stat(info["size"], str(tag or changed), seconds)
