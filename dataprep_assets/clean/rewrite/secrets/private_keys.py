"""Finds the bodies of private keys, however a program's source spells them.

A body is a chain of runs of Base64 after a header. What lies between the runs, such as quotes,
escapes, comment marks and `+`, is not parsed and never changes.
"""

import re
from collections.abc import Iterator, Sequence

from dataprep_assets.clean.rewrite.secrets.scan import Finder, Secret
from dataprep_assets.clean.rewrite.secrets.values import is_hex, is_wordy

_HEADER = r"BEGIN (?:[A-Z0-9]+ ){0,3}PRIVATE KEY|Private-Lines: [0-9]"
_WHOLE_HEADER = re.compile(rf"(?:{_HEADER})[0-9]*(?: BLOCK)? ?-*")
_PIECE = re.compile(
    r"(?P<footer>-{3,5} ?END\b|END [A-Z0-9 ]{0,30}PRIVATE|Private-MAC)"
    r"|(?P<other>BEGIN |Private-Lines)"
    # JSON may escape /, + and =.
    r"|(?P<run>(?:[A-Za-z0-9+/=]++|\\{1,2}/|\\{1,2}u00(?:2[bBfF]|3[dD]))++)"
    r"|\\++(?:u000[aAdD]|x0[aAdD]|[nrt])?|&#?\w{1,7};|</?\w{1,8} ?/?>|%0[AD]"
)
_ESCAPE = re.compile(r"\\+(?:u00(..))?")
_KNOWN_START = re.compile("M[CHI][A-Za-z0-9+/]{6}|b3BlbnNzaC1rZXk")
_LINE_MARK = re.compile(r"[ \t]*([/+]*)")
_MAX_HEADER_LINES, _MAX_GAP = 400, 200
_MIN_RUN, _MIN_RUN_WITHOUT_FOOTER = 16, 40


def _find(text: str, starts: Sequence[int]) -> Iterator[Secret]:
    for start, limit in zip(starts, [*starts[1:], len(text)], strict=True):
        header = _WHOLE_HEADER.match(text, start)
        assert header
        if spans := _body(text, header.end(), limit):
            spans = _without_line_marks(text, start, spans)
            body = _ESCAPE.sub(_unescaped, "".join(text[first:last] for first, last in spans))
            yield Secret("private key", body, spans[0][0], spans)


def _body(text: str, start: int, limit: int) -> list[tuple[int, int]]:
    """Return the runs of Base64 that make up the key after a header, if there is one."""
    spans: list[tuple[int, int]] = []
    leads: set[str] = set()
    done, certain = start, 0
    for piece in _PIECE.finditer(text, start, limit):
        if piece["footer"] and piece.start() - done <= _MAX_GAP:
            return spans
        if piece["other"] or piece.start() - done > (_MAX_GAP if spans else _MAX_HEADER_LINES):
            break
        if not (run := piece["run"]) or not run.strip("+/="):
            continue
        # A short run is told from the code around it by starting as the longer ones did.
        lead = text[max(done, piece.start() - 2) : piece.start()]
        lead = "\n" if lead.endswith("\n") else lead
        is_long = len(run) >= _MIN_RUN and not is_wordy(run) and not is_hex(run)
        if is_long or (not spans and _KNOWN_START.match(run) and not is_wordy(run)):
            leads.add(lead)
            certain = len(spans) + 1
        elif lead not in leads or not _ends_line(text, piece.end(), lead):
            continue
        elif run.endswith("=") and certain == len(spans):
            certain += 1
        spans.append(piece.span())
        done = piece.end()
    first = text[slice(*spans[0])] if spans else ""
    is_key = len(first) >= _MIN_RUN_WITHOUT_FOOTER or _KNOWN_START.match(first)
    return spans[:certain] if is_key else []


def _ends_line(text: str, end: int, lead: str) -> bool:
    """Return whether a run ends as a line of a key does. A string's prefix, as in b"", does not."""
    after = text[end : end + 2]
    if after.startswith(("'", '"', "`")):
        return not lead.isspace()
    return after.startswith(("\n", "\r", "\\", "--", " -", " \n", " \\", " *", "<", "&", "%"))


def _without_line_marks(
    text: str, header: int, spans: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Leave out the // of a comment or the + of a patch, if the header's line starts with one."""
    mark = _LINE_MARK.match(text[max(0, header - _MAX_GAP) : header].rpartition("\n")[2])
    assert mark

    def is_marked(start: int) -> bool:
        return text[start - 1].isspace() and text.startswith(mark[1], start)

    return [(start + len(mark[1]) * is_marked(start), end) for start, end in spans]


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else ""


PRIVATE_KEYS = Finder(_HEADER, _find)
