"""Locations behind an fsspec URL, such as s3://bucket/key."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, BinaryIO, cast

import fsspec

from dataprep_assets.errors import SettingsError
from dataprep_assets.storage.location import Location, Stat


class RemoteLocation(Location):
    def _resolve(self) -> tuple[Any, str]:
        try:
            filesystem, path = fsspec.core.url_to_fs(self.url)
        except (ValueError, ImportError) as error:
            raise SettingsError(f"{self}: {error}") from None
        # A cached listing would hide what other processes wrote.
        filesystem.invalidate_cache()
        return filesystem, path

    def open(self) -> BinaryIO:
        filesystem, path = self._resolve()
        return cast(BinaryIO, filesystem.open(path, "rb", block_size=8 << 20))

    def read(self) -> bytes:
        filesystem, path = self._resolve()
        return bytes(filesystem.cat_file(path))

    def read_range(self, start: int, size: int) -> bytes:
        filesystem, path = self._resolve()
        return bytes(filesystem.cat_file(path, start=start, end=start + size)) if size else b""

    @contextmanager
    def create(self, *, durable: bool = True) -> Iterator[BinaryIO]:
        # Closing an fsspec stream commits it even after an error, so upload a finished file.
        with tempfile.NamedTemporaryFile() as staged:
            yield cast(BinaryIO, staged)
            staged.flush()
            filesystem, path = self._resolve()
            filesystem.put_file(staged.name, path)

    def stat(self) -> Stat | None:
        filesystem, path = self._resolve()
        try:
            info = filesystem.info(path)
        except FileNotFoundError:
            return None
        return _stat(info) if info["type"] == "file" else None

    def is_folder(self) -> bool:
        filesystem, path = self._resolve()
        return bool(filesystem.isdir(path))

    def names(self) -> list[str]:
        filesystem, path = self._resolve()
        try:
            found = filesystem.ls(path, detail=False)
        except FileNotFoundError:
            return []
        return [name.rstrip("/").rpartition("/")[2] for name in found if name.rstrip("/") != path]

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        filesystem, path = self._resolve()
        prefix = path.rstrip("/") + "/"
        return {
            name.removeprefix(prefix): _stat(info)
            for name, info in filesystem.find(path, maxdepth=depth, detail=True).items()
            if info["type"] == "file" and name.startswith(prefix) and not name.endswith("/")
        }

    def remove(self) -> None:
        filesystem, path = self._resolve()
        with suppress(FileNotFoundError):
            filesystem.rm_file(path)

    def remove_tree(self) -> None:
        # fsspec's recursive removal would read brackets in a path as a glob.
        for path in self.walk():
            (self / path).remove()


def _stat(info: dict[str, Any]) -> Stat:
    changed = info.get("LastModified") or info.get("mtime") or info.get("created")
    seconds = changed.timestamp() if isinstance(changed, datetime) else changed
    stamp = info.get("ETag") or info.get("etag") or info.get("blob_id") or changed
    return Stat(info["size"], str(stamp), seconds if isinstance(seconds, int | float) else 0.0)
