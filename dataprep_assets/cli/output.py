"""Prints the commands' output. Messages go to stderr, and with --json one value goes to stdout."""

import argparse
import json
import re
import sys


def harmless(text: str) -> str:
    """Escape control characters, so that file names and previews cannot drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def emit(arguments: argparse.Namespace, value: object) -> None:
    if getattr(arguments, "json", False):
        print(json.dumps(value, indent=2))


def table(rows: list[dict[str, str | int]]) -> str:
    from dataprep_assets.report.metadata import Table

    return Table(rows).text()
