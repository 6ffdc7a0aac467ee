"""Tells the user what the driver is waiting for, after a long time without progress."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

REPORT_AFTER_SECONDS = 20
COMPILING = "compiling"
"""The label of the progress bar while the cleaning rules are compiled."""
COMPILING_NOTE = "compiling the cleaning rules, which is needed only once on each machine"
_POLL_SECONDS = 1


def _to_stderr(text: str) -> None:
    print(f"note: {text}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Waiter:
    """The label of the work that a thread waits for, and the function that tells the user."""

    label: str = "the command"
    note: Callable[[str], None] = _to_stderr


waiter = ContextVar("waiter", default=Waiter())  # noqa: B039


@dataclass(eq=False)
class Wait:
    waiter: Waiter
    awaited: Callable[[], str]
    since: float
    reported_seconds: float = 0

    def reset(self) -> None:
        """Restart the clock, after a sign of progress."""
        self.since, self.reported_seconds = time.monotonic(), 0


_waits: set[Wait] = set()


@contextmanager
def waiting_for(awaited: Callable[[], str]) -> Iterator[Wait]:
    """Watch a block that may never end. `awaited` describes what it waits for."""
    _start_watching()
    _waits.add(wait := Wait(waiter.get(), awaited, time.monotonic()))
    try:
        yield wait
    finally:
        _waits.discard(wait)


@cache
def _start_watching() -> None:
    threading.Thread(target=_watch, daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        now = time.monotonic()
        # Many workers often wait for the same thing, so only the longest wait is reported.
        # The pauses between reports grow.
        silent = [wait for wait in _waits.copy() if now - wait.since >= REPORT_AFTER_SECONDS]
        first = min(silent, key=lambda wait: wait.since, default=None)
        if first and (seconds := now - first.since) >= 3 * first.reported_seconds:
            for wait in silent:
                wait.reported_seconds = now - wait.since
            first.waiter.note(
                f"{first.waiter.label} has waited {seconds:.0f} s for {first.awaited()}"
            )
