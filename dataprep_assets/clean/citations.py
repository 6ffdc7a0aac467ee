"""Finds the citation marks that C4 deletes, and leaves other bracketed numbers alone.

`values[1]` and `Paris[1]` cannot be told apart, and `shown in [3]` needs its number. So a number
counts as a citation mark only if it follows a clause's punctuation, and any text after it is prose.
"""

import re
from collections.abc import Iterator

_MARK = r"\[(?:[1-9]\d{0,2}|edit|citation needed)\]"
_CLOSING = r"[)\"'\u2019\u201d\u00bb]"
_WORD_END = rf"(?:[^\W_]|{_CLOSING}|%)"
_FULL_WIDTH = r"[\u3002\uff01\uff0c\uff1b\uff1f]"
_MARKS = re.compile(
    rf"{_WORD_END}(?:[.!?\u0964\u061f]{_CLOSING}?|\u201d)(?P<sentence>(?:{_MARK})++)"
    rf"|(?:{_WORD_END}[,;\u060c]{_CLOSING}?|[^\W_]:)(?P<clause>(?:{_MARK})++)"
    rf"|{_FULL_WIDTH}{_CLOSING}?(?P<sure>(?:{_MARK})++)"
    rf"|\w[.!?](?P<spaced>(?: {_MARK})++)\s*\Z"
    r"|(?P<worded>\[citation needed\]|\[edit\](?!\S))"
)
_ANY_MARK = re.compile(_MARK)
_NEXT_WORD = re.compile(r"(\s*)[(\"'\u00ab\u00bf\u00a1\u2018\u201c\u201e]?(\w\w?)")
_REFERS = re.compile(r"\b(?:refs?|eqs?|cf|e\.g|i\.e|figs?|no|pp|see)\.\Z", re.IGNORECASE)
_CODE = re.compile(r"[(\[{][^\s()\[\]{}]*\w,\Z|(?:[^\w\s.)\"'\u2019\u201d]|\s)\.\w+\.\Z")
_CONTEXT = 80


def citation_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each mark."""
    if not _ANY_MARK.search(text):
        return
    start = 0
    for line in text.splitlines(keepends=True):
        if first := _ANY_MARK.search(line):
            last = len(line.rstrip())
            for run in _MARKS.finditer(line, max(0, first.start() - 3)):
                begin, end = run.span(kind := str(run.lastgroup))
                before = line[max(0, begin - _CONTEXT) : begin]
                if _is_citation(kind, before, line[end : min(last, end + _CONTEXT)]):
                    for mark in _ANY_MARK.finditer(line, begin, end):
                        yield start + mark.start(), start + mark.end()
        start += len(line)


def _is_citation(kind: str, before: str, after: str) -> bool:
    if kind == "sure":
        return True
    if kind != "worded" and (_REFERS.search(before) or _CODE.search(before)):
        return False
    if kind == "sentence" and after:
        space, word = match.groups() if (match := _NEXT_WORD.match(after)) else ("", "")
        if not space:
            return word.istitle() and after.startswith(word)
        # F# indexes with xs.[1], and what follows that starts no sentence.
        return bool(word) and not (word[0].islower() and before.endswith("."))
    if kind == "clause" and after and not (after[0].isspace() and _NEXT_WORD.match(after)):
        return False
    # A sentence with an equals sign is code or maths.
    return "=" not in before.rpartition(". ")[2]
