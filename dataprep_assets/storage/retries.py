"""Retries a request while its server is busy, for web servers, the hub and S3 alike.

The libraries' own retries sleep where Ctrl-C cannot reach them, cannot give up sooner for `status`,
and do not cover a body that breaks off.
"""

import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from dataprep_assets.errors import BusyError

P = ParamSpec("P")
T = TypeVar("T")

BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
# Common Crawl's servers answer 503 for minutes on end, and it advises this many quick tries.
_TRIES_IF_ASKED_TO_WAIT = 1000
_TRIES, _TRIES_IF_FAILING_FAST = 45, 7
_FIRST_PAUSE_SECONDS, _PAUSE_SECONDS, _MAX_RETRY_AFTER_SECONDS = 0.25, 2, 600
_FIRST_NOTE_SECONDS = 10

fail_fast = ContextVar("fail_fast", default=False)
"""Whether to give up after a few tries, as `status` and the sensor do."""
_cancelled = threading.Event()


def retry_while_busy(request: Callable[P, T]) -> Callable[P, T]:
    """Return a function that repeats the request while it raises BusyError."""

    @wraps(request)
    def retrying(*arguments: P.args, **named: P.kwargs) -> T:
        tries, began, note_after = 0, time.monotonic(), float(_FIRST_NOTE_SECONDS)
        while True:
            try:
                return request(*arguments, **named)
            except BusyError as error:
                max_tries = _TRIES_IF_ASKED_TO_WAIT if error.status in (429, 503) else _TRIES
                if (tries := tries + 1) >= (
                    _TRIES_IF_FAILING_FAST if fail_fast.get() else max_tries
                ):
                    raise
                pause = _pause(error, tries)
                if (seconds := time.monotonic() - began) + pause >= note_after:
                    note_after = 3 * (seconds + pause)
                    print(f"note: waiting for {error}", file=sys.stderr, flush=True)
            if _cancelled.wait(pause):
                raise CancelledError

    return retrying


def _pause(error: BusyError, tries: int) -> float:
    if error.retry_after.isdigit():
        return min(int(error.retry_after), _MAX_RETRY_AFTER_SECONDS)
    usual: float = min(_FIRST_PAUSE_SECONDS * 2 ** min(tries, 8), _PAUSE_SECONDS)
    # Workers that were refused together must not come back together.
    return usual * random.uniform(0.75, 1.25)


@contextmanager
def cancelling() -> Iterator[None]:
    """End the waits of all threads during the block, so that Ctrl-C need not wait for them."""
    _cancelled.set()
    try:
        yield
    finally:
        _cancelled.clear()
