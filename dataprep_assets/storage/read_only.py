"""The base of the locations on the web, which are inputs and never written."""

import errno
import os
from contextlib import AbstractContextManager
from typing import BinaryIO, NoReturn

from dataprep_assets.errors import SettingsError
from dataprep_assets.storage.location import Location, Stat


class ReadOnlyLocation(Location):
    def _existing(self) -> Stat:
        if not (stat := self.stat()):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        return stat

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
