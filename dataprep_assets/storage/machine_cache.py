"""The folder in which a machine keeps compiled code, unpacked models and the like.

It holds nothing that cannot be made again, so it may be deleted whenever no build is running.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from dataprep_assets.errors import FatalError
from dataprep_assets.storage.checksums import checksum_of
from dataprep_assets.storage.locate import locate

_CHECKSUMS = "checksums"


@cache
def cache_folder() -> Path:
    """Return the user's cache folder, or a private temporary one if that cannot be written."""
    usual = Path(os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dataprep")
    for folder in (usual, Path(tempfile.gettempdir(), f"dataprep-{os.getuid()}")):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # Code is loaded from here, so the folder must not be another user's.
            if folder.stat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return folder.absolute()
    raise FatalError(f"{usual} cannot be written. Set XDG_CACHE_HOME to a folder that can.")


@contextmanager
def _locked(name: str) -> Iterator[None]:
    """Let one process at a time make something, while the others wait to use it."""
    with (cache_folder() / f"{name}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    """Return the folder of this name. `make` fills it first, if it is missing or damaged."""
    folder = cache_folder() / name
    if not _is_intact(folder):
        with _locked(name):
            if not _is_intact(folder):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                (folder / _CHECKSUMS).write_text(_checksums(folder))
    return folder


def _checksums(folder: Path) -> str:
    files = sorted(file for file in folder.rglob("*") if file.is_file() and file.name != _CHECKSUMS)
    return "".join(f"{checksum_of(locate(str(file)))} {file.name}\n" for file in files) + "end\n"


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUMS).read_bytes() == _checksums(folder).encode()
    except FileNotFoundError:
        return False
