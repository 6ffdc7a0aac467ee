"""A file or folder, on a local disk or behind an fsspec URL."""

import os
import posixpath
import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import BinaryIO, Self


@dataclass(frozen=True)
class Stat:
    size: int
    stamp: str
    """Differs whenever the content may have changed."""
    changed: float = field(compare=False)
    """When that last happened, in seconds since the epoch. A listing may be finer than a HEAD."""
    names_content: bool = False
    """Whether the stamp can stand for the content, so that it need not be fetched and hashed."""


@dataclass(frozen=True)
class Location(ABC):
    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, path: str) -> Self:
        return type(self)(f"{self.url.removesuffix('/')}/{path}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def parent(self) -> Self:
        return type(self)(posixpath.dirname(self.url))

    def holds(self, other: "Location") -> bool:
        """Whether `other` lies anywhere below this folder."""
        return other.url.startswith(self.url.rstrip("/") + "/")

    def real(self) -> Self:
        """With links resolved."""
        return self

    def shown(self) -> str:
        """The short form for messages: relative, if it is below the current folder."""
        return self.url.removeprefix(os.getcwd() + "/")

    def read(self) -> bytes:
        return self.read_from(0)

    def read_from(self, start: int) -> bytes:
        with self.open() as stream:
            if start:  # A pipe cannot seek.
                stream.seek(start)
            return stream.read()

    def write(self, data: bytes, *, durable: bool = True) -> None:
        with self.create(durable=durable) as stream:
            stream.write(data)

    def copy_to(self, target: "Location") -> None:
        with self.open() as content, target.create() as stream:
            shutil.copyfileobj(content, stream, 4 << 20)

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def read_range(self, start: int, size: int) -> bytes:
        """Fewer than `size` bytes only if the file ends first."""

    @abstractmethod
    def create(self, *, durable: bool = True) -> AbstractContextManager[BinaryIO]:
        """A stream whose content appears here whole when the block ends, or not at all.

        A durable file also survives a power cut, at the price of waiting for the disk.
        """

    @abstractmethod
    def stat(self) -> Stat | None:
        """None unless this is a file."""

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """What lies directly in this folder; nothing if there is no such folder."""

    @abstractmethod
    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        """The files up to `depth` levels below this folder, by relative path."""

    @abstractmethod
    def remove(self) -> None:
        """Removes a file, if it is there."""

    def remove_if_empty(self) -> None:  # noqa: B027
        """Removes a folder with nothing in it, where folders exist of themselves."""

    @abstractmethod
    def remove_tree(self) -> None:
        """Removes a folder with all that is in it, if it is there."""
