"""Prints the commands' output. Messages go to stderr, and with --json one value goes to stdout."""

import argparse
import json
import re
import sys

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Escape what would let file names and previews drive the terminal, or reorder its lines."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def emit(arguments: argparse.Namespace, value: object) -> None:
    if getattr(arguments, "json", False):
        print(json.dumps(value, indent=2))


def table(rows: list[dict[str, str | int]]) -> str:
    from dataprep_assets.report.metadata import Table

    return Table(rows).text()
