"""Shows progress, rate and time left: on a line that rewrites itself, or as plain log lines."""

import shutil
import sys
import threading
import time
from collections.abc import Callable

from tqdm import tqdm

from dataprep_assets.compute.pool import Advance

_FORMAT = "{desc} {percentage:3.0f}%{bar}{rate_fmt}, {remaining} left"
_LOG_FORMAT = _FORMAT.replace("{bar}", ", ")

_lock = threading.Lock()


def begin(label: str, total: int, unit: str) -> Advance:
    live = sys.stderr.isatty()
    started = shown = time.monotonic()
    done = 0
    ever_shown = False

    def advance(amount: int) -> None:
        nonlocal done, shown, ever_shown
        with _lock:
            now, was_done = time.monotonic(), done >= total
            done = min(total, done + amount)
            interval = 0.2 if live else 10 if ever_shown else 3
            if was_done or (done < total and now - shown < interval):
                return
            shown, ever_shown = now, True
            line = tqdm.format_meter(
                done,
                total,
                now - started,
                ncols=min(shutil.get_terminal_size().columns - 1, 100) if live else None,
                prefix=f"{label:<20}",
                unit=unit,
                unit_scale=True,
                bar_format=_FORMAT.replace("{bar}", " |{bar}| ") if live else _LOG_FORMAT,
            )
            ending = "\n" if done == total or not live else ""
            print(f"\r{line}\x1b[K" if live else line, end=ending, file=sys.stderr, flush=True)

    return advance


def status_line() -> Callable[[str], None]:
    """Return a display for work with no known end. A log gets at most a line every 2 s."""
    shown = -2.0

    def show(line: str) -> None:
        nonlocal shown
        if sys.stderr.isatty():
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - shown >= 2:
            shown = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    return show


def clear() -> None:
    """Erase a progress line that was left unfinished."""
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr)
