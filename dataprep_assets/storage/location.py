"""A file or folder, on a local disk or behind an fsspec URL."""

import posixpath
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, Self

from dataprep_assets.errors import FileChangedError, RefusedError, one_line, shown_path


@dataclass(frozen=True)
class Stat:
    size: int
    stamp: str
    """A value that differs whenever the content may have changed."""
    changed: float = field(compare=False)
    """The time of the last change, in epoch seconds. A listing may be more precise than a HEAD."""
    names_content: bool = False
    """Whether the stamp identifies the content, so that the file need not be fetched and hashed."""
    revision: str = field(default="", compare=False)
    """The commit at which the file was listed, in a store that has commits."""
    is_broken_link: bool = field(default=False, compare=False)
    real_path: str = field(default="", compare=False)
    """Where a file lies that a walk reached through a link."""


FolderRole = Callable[[str], Hashable | None]
"""Returns None for the path of a folder that a search should skip, and otherwise the folder's role.

Two paths have the same role if the caller would select the same files below them. A folder that
several links lead to is entered once for each role.
"""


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
        """Return whether `other` lies anywhere below this folder."""
        return other.url.startswith(self.url.rstrip("/") + "/")

    def overlaps(self, other: "Location") -> bool:
        return self == other or self.holds(other) or other.holds(self)

    def real(self) -> Self:
        """Return this location with symbolic links resolved."""
        return self

    def shown(self) -> str:
        """Return the path for messages, which is relative if it is below the current folder."""
        return shown_path(self.plain_url)

    @property
    def plain_url(self) -> str:
        """Return the URL without the handle that stands for its credentials."""
        return self.url

    def maker(self) -> Callable[[str], Self]:
        """Return what makes this location from its URL, also in another process."""
        return type(self)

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

    def link_to(self, target: "Location") -> None:
        """Give the file a second name in its store, without copying it if the store can."""
        self.copy_to(target)

    @contextmanager
    def open_version(self, listed: Stat) -> Iterator[BinaryIO]:
        """Open the file, and raise FileChangedError if what is read may not be what was listed.

        A store that can check each read does so. Here the file is looked at afterwards.
        """
        try:
            with self.open() as stream:
                yield stream
        except RefusedError:
            # A file that is being overwritten looks corrupt, but its listed content was not.
            self._require_version(listed)
            raise
        self._require_version(listed)

    def read_version(self, listed: Stat) -> bytes:
        """Read all of a small file, as `open_version` would."""
        with self.open_version(listed) as stream:
            return stream.read()

    def _require_version(self, listed: Stat) -> None:
        try:
            now = self.stat()
        except OSError:
            return  # A failed stat is no reason to throw finished work away.
        if now != listed:
            raise FileChangedError

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def read_range(self, start: int, size: int) -> bytes:
        """Read `size` bytes from `start`, or fewer only if the file ends first."""

    @abstractmethod
    def create(self, *, durable: bool = True) -> AbstractContextManager[BinaryIO]:
        """Open a stream whose content appears here whole when the block ends, or not at all.

        A durable file also survives a power cut, at the price of waiting for the disk.
        """

    @abstractmethod
    def stat(self) -> Stat | None:
        """Return the file's size and stamp, or None if this is not a file."""

    def stat_for_download(self) -> Stat | None:
        """Look up one named file, by the cheapest way that the store has."""
        return self.stat()

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Return the names directly in this folder, or an empty list if it does not exist."""

    @abstractmethod
    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        """Return the files up to `depth` levels below this folder, by relative path."""

    def search(self, depth: int | None, role_of: FolderRole) -> dict[str, Stat]:
        """Return the files as `walk` does, but skip folders without a role if this store can."""
        return self.walk(depth)

    def sizes(self) -> dict[str, int]:
        """Return the size of each file directly in this folder, by name."""
        return {name: stat.size for name, stat in self.walk(1).items()}

    @abstractmethod
    def remove(self) -> None:
        """Remove this file, if it exists."""

    def leave_memory(self) -> None:  # noqa: B027
        """Tell the system that this file, which is on the disk, will not be read again soon."""

    def remove_if_empty(self) -> None:  # noqa: B027
        """Remove this folder if it is empty. Object stores have no empty folders to remove."""

    @abstractmethod
    def remove_tree(self) -> None:
        """Remove this folder and everything in it, if it exists."""


def short_names(files: Sequence[Location]) -> list[str]:
    """Return the files' names, with as many of their folders as it takes to tell them apart."""
    paths = [file.url.split("/") for file in files]
    depth = 1
    while len({tuple(path[-depth:]) for path in paths}) < len(set(files)):
        depth += 1
    return [one_line("/".join(path[-depth:])) for path in paths]
