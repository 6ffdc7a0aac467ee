"""Leases, which tell who is working in an output folder right now.

Builds never wait for each other, since all that they write is named by content and appears
atomically. Only `gc` must not overlap with them. Each side writes its lease first and looks for the
other's second, so at least one side sees the other, without any lock in the storage. A loader
holds a lease too, which keeps its build.
"""

import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal

import psutil

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location

Purpose = Literal["build", "gc", "upgrade", "read"]

HEARTBEAT_SECONDS = 60
SILENCE_SECONDS = 600

_LEASE_NAME = re.compile(r"(build|gc|upgrade|read)-[0-9a-f]{16}(?=(\.json)?\Z)")


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    started: float = 0
    """The seconds from the machine's start to the process's. Process ids are used again."""
    reads: str = ""
    """For a loader's lease, the path of its build in the output folder."""

    @classmethod
    def this(cls) -> "Process":
        return cls(this_host(), os.getpid(), _start_of(psutil.Process()))

    def has_ended(self) -> bool:
        """Return whether the process has ended. On another host it is taken to be alive."""
        if self.host != this_host():
            return False
        try:
            process = psutil.Process(self.pid)
            is_another = self.started and abs(_start_of(process) - self.started) > 1
            return bool(is_another) or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


def this_host() -> str:
    # Containers may share a host's name without seeing its processes.
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace}".strip()


def _start_of(process: psutil.Process) -> float:
    """Return the seconds from boot to a process's start, which setting the clock leaves alone."""
    return round(process.create_time() - psutil.boot_time(), 2)


@contextmanager
def lease(folder: Location, purpose: Purpose, reads: str = "") -> Iterator[Location]:
    """Hold a lease for the block, and yield a scratch folder that is removed with the lease."""
    scratch = folder / f"{purpose}-{os.urandom(8).hex()}"
    file = lease_file(scratch)
    released, process = threading.Event(), replace(Process.this(), reads=reads)

    def beat() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError, DataprepError):
                stored.save(file, process, durable=False)

    stored.save(file, process, durable=False)
    heartbeat = threading.Thread(target=beat, daemon=True)
    heartbeat.start()
    try:
        while purpose == "build" and holders(folder, "gc"):
            time.sleep(0.2)
        yield scratch
    finally:
        released.set()
        heartbeat.join()
        scratch.remove_tree()
        file.remove()


def lease_file(scratch: Location) -> Location:
    return scratch.parent / f"{scratch.name}.json"


def holders(folder: Location, purpose: Purpose) -> list[Process]:
    """Return the live processes that hold a lease for this purpose."""
    processes = (_holder(folder, name) for name in _lease_names(folder) if name.startswith(purpose))
    return [process for process in processes if process]


def abandoned(folder: Location) -> list[Location]:
    """Return the scratch folders of dead runs. Each may have its lease beside it, `<name>.json`."""
    return [folder / name for name in _lease_names(folder) if not _holder(folder, name)]


def clear_abandoned(folder: Location) -> None:
    for scratch in abandoned(folder):
        scratch.remove_tree()
        lease_file(scratch).remove()


def _lease_names(folder: Location) -> set[str]:
    return {match[0] for match in map(_LEASE_NAME.match, folder.names()) if match}


def _holder(folder: Location, name: str) -> Process | None:
    file = folder / f"{name}.json"
    stat = file.stat()
    # A store that gives no time says nothing of the heartbeat.
    if not stat or (stat.changed and time.time() - stat.changed > SILENCE_SECONDS):
        return None
    try:
        process = stored.load(file, Process)
    except (FileNotFoundError, DataprepError):
        return None
    return None if process.has_ended() else process
