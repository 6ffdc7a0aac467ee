"""Finds the bodies of private keys, however a program's source spells them.

A body is a chain of runs of Base64 that follows a header, or that starts as only a private key
does. What lies between the runs, such as quotes, escapes, comment marks and `+`, is not parsed and
never changes.
"""

import base64
import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dataprep_assets.clean.rewrite.secrets.scan import Finder, Secret, starts_word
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
_MIN_RUN, _MIN_RUN_WITHOUT_FOOTER, _MIN_KEY = 16, 40, 64

_OPENSSH_START = "b3BlbnNzaC1rZXktdjE"
_BARE_START = f"MII...IBA|MI[GH].AgE|M[C-H].CAQ|{_OPENSSH_START}"
_DER_START = re.compile(
    # A private key is a sequence that starts with a version. A certificate or public key has none.
    rb"\x30(?:([\x20-\x7f])|\x81(.)|\x82(..))(?=\x02\x01"
    # PKCS #1 goes on with the modulus, PKCS #8 with the algorithm, and SEC 1 with the key itself.
    rb"(?:\x00\x02[\x40-\x82]|[\x00\x01]\x30.\x06|\x01\x04[\x14-\x42]))",
    re.DOTALL,
)


def _find(text: str, starts: Sequence[int]) -> Iterator[Secret]:
    for start, limit in zip(starts, [*starts[1:], len(text)], strict=True):
        header = _WHOLE_HEADER.match(text, start)
        assert header
        if spans := _body(text, header.end(), limit):
            yield _key(text, start, spans)


def _find_without_header(text: str, starts: Sequence[int]) -> Iterator[Secret]:
    starts = [start for start in starts if starts_word(text, start)]
    for start, limit in pairwise([*starts, len(text)]):
        length = _encoded_length(text[start : start + 16])
        if length or text.startswith(_OPENSSH_START, start):
            spans = _body(text, start, limit, length)
            # Manuals show the first characters, which are the same in every key.
            if sum(last - first for first, last in spans) >= _MIN_KEY:
                yield _key(text, start, spans)


def _encoded_length(start: str) -> int | None:
    """Return how many characters of Base64 a private key has, if these are the first of one."""
    if not re.fullmatch("[A-Za-z0-9+/]{16}", start):
        return None
    if not (der := _DER_START.match(base64.b64decode(start))):
        return None
    size = der.end() + int.from_bytes(der[1] or der[2] or der[3])
    return math.ceil(size * 4 / 3)


def _key(text: str, start: int, spans: list[tuple[int, int]]) -> Secret:
    spans = _without_line_marks(text, start, spans)
    body = _ESCAPE.sub(_unescaped, "".join(text[first:last] for first, last in spans))
    return Secret("private key", body, spans[0][0], spans)


def _body(text: str, start: int, limit: int, length: int | None = None) -> list[tuple[int, int]]:
    """Return the runs of Base64 that make up a key, up to its footer or its known length."""
    spans: list[tuple[int, int]] = []
    leads: set[str] = set()
    done, certain, missing = start, 0, length or math.inf
    for piece in _PIECE.finditer(text, start, limit):
        if piece["footer"] and (not spans or piece.start() - done <= _MAX_GAP):
            return spans
        if piece["other"] or piece.start() - done > (_MAX_GAP if spans else _MAX_HEADER_LINES):
            break
        if not (run := piece["run"]) or not run.strip("+/="):
            continue
        size = len(_ESCAPE.sub(_unescaped, run).rstrip("="))
        if size == missing and _ends_line(text, piece.end(), text[piece.start() - 1].strip("\n")):
            return [*spans, piece.span()]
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
        done, missing = piece.end(), missing - size
        if missing <= 0:
            return spans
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


PRIVATE_KEYS = [Finder(_HEADER, _find), Finder(_BARE_START, _find_without_header)]
