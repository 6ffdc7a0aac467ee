"""Makes a user's text safe to print, or to show on a page."""

import re

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Escape control and bidirectional characters, so that users' data cannot drive a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def legible(text: str) -> str:
    """Escape the same characters for a page, on which tabs and CRLF are only layout."""
    return "\t".join(map(harmless, text.replace("\r\n", "\n").split("\t")))


def legible_value(value: object) -> object:
    """Apply `legible` to a value that a page's template prints, unless it is markup or no text."""
    return legible(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
