"""Shows progress, rate and time left.

A terminal or a notebook gets one line, which rewrites itself and is erased in the end. A log gets a
line when work that took a while is done, and one every half minute until then.
"""

import shutil
import sys
import threading
import time
from dataclasses import dataclass

from tqdm import tqdm

from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.waiting import COMPILING

_REDRAW_SECONDS = 0.2
_LOG_DONE_SECONDS, _LOG_FIRST_SECONDS, _LOG_AGAIN_SECONDS = 1, 10, 30


@dataclass(eq=False)
class _ProgressBar:
    label: str
    total: int
    unit: str
    started: float
    log_at: float
    done: int = 0
    advanced: float = 0

    def meter(self, now: float, form: str, width: int | None = None) -> str:
        line: str = tqdm.format_meter(
            self.done,
            self.total,
            now - self.started,
            width,
            self.label,
            unit=self.unit,
            unit_scale=True,
            bar_format=form,
        )
        return line


class Display:
    def __init__(self, is_on: bool = True) -> None:
        self._lock, self._running, self._drawn = threading.Lock(), list[_ProgressBar](), 0.0
        self._is_on, self._notebook_width = is_on, 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        """Forget unfinished work, and erase the progress line."""
        with self._lock:
            self._running.clear()
        self.clear()

    def begin(self, label: str, total: int, unit: str) -> Advance:
        bar = _ProgressBar(label, total, unit, now := time.monotonic(), now + _LOG_FIRST_SECONDS)
        with self._lock:
            if total and self._is_on:
                self._running.append(bar)
        return lambda amount: self._advance(bar, amount)

    def _advance(self, bar: _ProgressBar, amount: int) -> None:
        with self._lock:
            if bar not in self._running:
                return
            bar.done, bar.advanced = min(bar.total, bar.done + amount), time.monotonic()
            if bar.done == bar.total:
                self._running.remove(bar)
                # The time of compiling must not make the first files look slow.
                for waiting in self._running if bar.label == COMPILING else ():
                    waiting.started = waiting.started if waiting.done else bar.advanced
            if sys.stderr.isatty() or _is_notebook():
                self._draw(bar.advanced)
            else:
                _log(bar, bar.advanced)

    def _draw(self, now: float) -> None:
        if not self._running:
            self.clear()
        elif now - self._drawn >= _REDRAW_SECONDS:
            self._drawn = now
            # The line shows the oldest bar, skipping bars that are only waiting for workers.
            moving = [bar for bar in self._running if now - bar.advanced < 3] or self._running
            more = f" (1 of {len(self._running)} running)" if self._running[1:] else ""
            form = "{desc} {percentage:3.0f}% |{bar}| {rate_fmt}, {remaining} left" + more
            line = moving[0].meter(now, form, min(shutil.get_terminal_size().columns - 1, 100))
            self._show(line)

    def _show(self, line: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
        elif _is_notebook() and (line or self._notebook_width):
            # A notebook knows the carriage return, but not the code that erases a line.
            print(f"\r{line:<{self._notebook_width}}", end="" if line else "\r", file=sys.stderr)
            sys.stderr.flush()
            self._notebook_width = len(line)

    def clear(self) -> None:
        """Erase the progress line."""
        if self._is_on:
            self._show("")


def _is_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _log(bar: _ProgressBar, now: float) -> None:
    if bar.done == bar.total and (seconds := now - bar.started) >= _LOG_DONE_SECONDS:
        line = bar.meter(now, f"{{desc}}: done in {seconds:.1f} s, at {{rate_fmt}}")
    elif bar.done and now >= bar.log_at:
        bar.log_at = now + _LOG_AGAIN_SECONDS
        line = bar.meter(now, "{desc}: {percentage:.0f}%, {rate_fmt}, {remaining} left")
    else:
        return
    print(line, file=sys.stderr, flush=True)
