"""Prints the commands' output. Messages go to stderr, and with --json one value goes to stdout."""

import argparse
import json
import shutil
import sys
import textwrap

from dataprep_assets.report.escapes import harmless as harmless


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def wrapped(text: str) -> str:
    """Wrap long lines if stderr is a terminal. In a log they stay whole, for grep."""
    if not sys.stderr.isatty():
        return text
    width = max(40, shutil.get_terminal_size().columns - 1)

    def fill(line: str) -> str:
        # Two spaces in a row mark a table's row, whose columns must stay aligned.
        if len(line) <= width or "  " in line.strip():
            return line
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        return textwrap.fill(
            line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    return "\n".join(map(fill, harmless(text).split("\n")))


def emit(arguments: argparse.Namespace, value: object) -> None:
    if getattr(arguments, "json", False):
        print(json.dumps(value, indent=2))


def table(rows: list[dict[str, str | int]]) -> str:
    from dataprep_assets.report.metadata import Table

    return Table(rows).text()
