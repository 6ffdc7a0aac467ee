"""Finds the citation marks that C4 deletes, and no bracket that means something.

`values[1]` and `Paris[1]` cannot be told apart, and `shown in [3]` needs its number. So a number
is a mark only after a clause's punctuation, and never in a line of code or maths, which has `=`.
"""

import re
from collections.abc import Iterator

_MARK = r"\[(?:[1-9]\d{0,2}|edit|citation needed)\]"
_CLOSING = r"[)\"'\u2019\u201d\u00bb]"
_FULL_WIDTH = r"[\u3002\uff01\uff0c\uff1b\uff1f]"
_MARKS = re.compile(
    rf"(?:[^\W_]|{_CLOSING}|%)(?:[.,;:!?\u0964\u061f\u060c]{_CLOSING}?|\u201d)((?:{_MARK})++)(?!\S)"
    rf"|{_FULL_WIDTH}{_CLOSING}?((?:{_MARK})++)"
    rf"|\w[.!?]((?: {_MARK})++)\s*\Z"
    r"|(\[citation needed\]|\[edit\](?!\S))"
)
_ANY_MARK = re.compile(_MARK)


def citation_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each mark."""
    if not _ANY_MARK.search(text):
        return
    start = 0
    for line in text.splitlines(keepends=True):
        if "=" not in line and (first := _ANY_MARK.search(line)):
            for run in _MARKS.finditer(line, max(0, first.start() - 3)):
                for mark in _ANY_MARK.finditer(line, *run.span(run.lastindex or 0)):
                    yield start + mark.start(), start + mark.end()
        start += len(line)
