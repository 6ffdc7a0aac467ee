"""Messages go to stderr, and with --json one value goes to stdout."""

import argparse
import json
import re
import sys


def harmless(text: str) -> str:
    """Users' text, such as file names and previews, must not drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


def emit(arguments: argparse.Namespace, value: object) -> None:
    if getattr(arguments, "json", False):
        print(json.dumps(value, indent=2))


def table(rows: list[dict[str, str | int]]) -> str:
    """Text to the left, numbers to the right."""
    import pandas

    frame = pandas.DataFrame(rows)
    for name in frame.columns:
        if pandas.api.types.is_numeric_dtype(frame[name]):
            frame[name] = frame[name].map("{:,}".format)
        else:
            width = max(len(name), frame[name].str.len().max())
            frame[name] = frame[name].str.ljust(width)
            frame = frame.rename(columns={name: name.ljust(width)})
    return "\n".join(line.rstrip() for line in frame.to_string(index=False).splitlines())
