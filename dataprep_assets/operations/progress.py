"""Shows progress, rate and time left.

A terminal or a notebook gets one line, which rewrites itself and is erased in the end. A log
follows one piece of work at a time, with a line soon after its start, one every half minute, and
one at its end.
"""

import shutil
import sys
import threading
import time
from dataclasses import dataclass

from tqdm import tqdm

from dataprep_assets.compute.pool import Advance

_REDRAW_SECONDS = 0.2
_LOG_FIRST_SECONDS, _LOG_AGAIN_SECONDS = 3, 30

_ACTIVITIES = {
    "raw": "Checking {} for changes",
    "text": "Reading the text of {}",
    "tokens": "Tokenizing {}",
    "signals": "Cleaning {}",
    "fields": "Reading the fields of {}",
    "documents": "Listing the documents of {}",
    "repeats": "Finding repeated passages in {}",
    "trimmed": "Removing repeated passages from {}",
    "minhash": "Fingerprinting {} for near-dedup",
    "bands": "Finding near-duplicates in {}",
    "split_keys": "Hashing {} for the validation split",
    "leaks": "Searching {} for evaluation text",
    "original_leaks": "Searching the uncleaned text of {} for evaluation text",
    "shingles": "Fingerprinting {} for takedowns",
    "takedowns": "Searching {} for texts that were taken down",
    "scorer": "Training the scorer {}",
    "scores": "Scoring {}",
    "mixture": "Choosing the documents of {}",
    "shards": "Writing the shards of {}",
    "validated": "Validating {}",
    "train_plan": "Planning the training of {}",
    "entropy_model": "Training the entropy model of {}",
    "entropies": "Computing the entropies of {}",
    "index": "Indexing the images of {}",
}
"""What each kind of asset does. Any other is shown by its name."""
_NOUNS = {"doc": "documents", "tok": "tokens", "seq": "sequences"}


def _activity(label: str) -> str:
    """Return the words for an asset's work, such as "Tokenizing web" for `web/tokens`."""
    entry, _, asset = label.partition("/")
    # Some assets have a dataset's or a scorer's name after their kind.
    kinds = [kind for kind in _ACTIVITIES if f"{asset}_".startswith(f"{kind}_")]
    return _ACTIVITIES[kinds[0]].format(entry) if kinds else label


@dataclass(eq=False)
class _ProgressBar:
    label: str
    total: int
    unit: str
    started: float
    done: int = 0
    advanced: float = 0
    first_done: int = 0
    first_advanced: float = 0
    """The rate counts from here, so that compiling or a wait for a worker does not lower it."""

    @property
    def amount(self) -> str:
        if self.unit == "B":
            return str(tqdm.format_sizeof(self.total, "B"))
        return f"{self.total:,} {_NOUNS.get(self.unit, self.unit + 's')}"

    def meter(self, now: float, form: str, width: int | None = None) -> str:
        line: str = tqdm.format_meter(
            self.done,
            self.total,
            now - self.first_advanced,
            width,
            _activity(self.label),
            unit=self.unit,
            unit_scale=True,
            bar_format=form,
            initial=self.first_done,
        )
        return line


class Display:
    def __init__(self, is_on: bool = True) -> None:
        self._lock, self._running, self._drawn = threading.Lock(), list[_ProgressBar](), 0.0
        self._is_on, self._notebook_width = is_on, 0
        self._logged: _ProgressBar | None = None
        self._logged_at = 0.0

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        """Forget unfinished work, and erase the progress line."""
        with self._lock:
            self._running.clear()
        self.clear()

    def begin(self, label: str, total: int, unit: str) -> Advance:
        bar = _ProgressBar(label, total, unit, time.monotonic())
        with self._lock:
            if total and self._is_on:
                self._running.append(bar)
        return lambda amount: self._advance(bar, amount)

    def _advance(self, bar: _ProgressBar, amount: int) -> None:
        with self._lock:
            if bar not in self._running:
                return
            bar.done, bar.advanced = min(bar.total, bar.done + amount), time.monotonic()
            if not bar.first_done:
                bar.first_done, bar.first_advanced = bar.done, bar.advanced
            if bar.done == bar.total:
                self._running.remove(bar)
            if sys.stderr.isatty() or _is_notebook():
                self._draw(bar.advanced)
            else:
                self._log(bar, bar.advanced)

    def _log(self, bar: _ProgressBar, now: float) -> None:
        if bar.done == bar.total:
            if bar is not self._logged:
                return
            line = f"{_activity(bar.label)}: done after {tqdm.format_interval(now - bar.started)}"
        else:
            pause = _LOG_AGAIN_SECONDS if self._logged in self._running else _LOG_FIRST_SECONDS
            if now < max(bar.first_advanced + _LOG_FIRST_SECONDS, self._logged_at + pause):
                return
            self._logged, self._logged_at = bar, now
            total = "" if bar.unit == "step" else f" of {bar.amount}"
            line = bar.meter(now, f"{{desc}}: {{percentage:.0f}}%{total}, {{remaining}} left")
        print(line, file=sys.stderr, flush=True)

    def _draw(self, now: float) -> None:
        if not self._running:
            self.clear()
        elif now - self._drawn >= _REDRAW_SECONDS:
            self._drawn = now
            # The line shows the oldest bar, skipping bars that are only waiting for workers.
            moving = [bar for bar in self._running if now - bar.advanced < 3] or self._running
            more = f" (1 of {len(self._running)} running)" if self._running[1:] else ""
            form = "{desc} {percentage:3.0f}% |{bar}| {rate_fmt}, {remaining} left" + more
            line = moving[0].meter(now, form, min(shutil.get_terminal_size().columns - 1, 120))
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
