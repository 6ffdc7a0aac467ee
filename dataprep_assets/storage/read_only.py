"""The base of the locations on the web, which are inputs and never written."""

import errno
import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO, NoReturn

from dataprep_assets.errors import SettingsError
from dataprep_assets.storage.location import Location, Stat


class ReadOnlyLocation(Location):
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
