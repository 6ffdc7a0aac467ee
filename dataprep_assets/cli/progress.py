"""The progress display of the commands."""

import shutil
import sys
import time
from collections.abc import Callable

from dataprep_assets.operations.progress import Display

display = Display()
begin, clear = display.begin, display.clear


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
