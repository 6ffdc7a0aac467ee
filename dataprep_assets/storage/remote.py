"""Locations behind an fsspec URL."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, BinaryIO, cast

import fsspec
from fsspec.spec import AbstractBufferedFile

from dataprep_assets.errors import FileChangedError, SettingsError
from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.storage.retries import patiently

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


class RemoteLocation(Location):
    @contextmanager
    def _filesystem(self) -> Iterator[tuple[Any, str]]:
        """Yield the file system and the path in it. Subclasses also reword the block's errors."""
        try:
            found = fsspec.core.url_to_fs(self.url)
        except (ValueError, ImportError) as error:
            raise SettingsError(f"{self}: {error}") from None
        yield found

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

    @patiently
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
                found = filesystem.ls(path, detail=False)
            except FileNotFoundError:
                return []
        return [name.rstrip("/").rpartition("/")[2] for name in found if name.rstrip("/") != path]

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        with self._uncached() as (filesystem, path):
            found = filesystem.find(path, maxdepth=depth, detail=True)
        prefix = path.rstrip("/") + "/"
        return {
            name.removeprefix(prefix): self._stat(info)
            for name, info in found.items()
            if info["type"] == "file" and name.startswith(prefix) and not name.endswith("/")
        }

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
