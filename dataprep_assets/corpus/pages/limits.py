"""Rejects, before parsing, the pages on which an HTML parser needs quadratic time or memory.

A timeout would be simpler, but would give other results on a slower machine.
"""

import re
from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.corpus.records import BadRecordError

MAX_TAGS = 500_000
MAX_DEPTH = 1000
MAX_ATTRIBUTES = 10_000
MAX_REOPENED = 1_000_000
"""A parser opens each unclosed <b> or <font> again in every later paragraph."""
_MAX_ESTIMATED_TAGS = 20_000
"""A page with more tags is always checked tag by tag, since a wrong estimate would cost seconds."""

_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|textarea)(?=[\s/>]).*?(?:</\1|\Z)|<(/?)([a-z][^\s/>]*+)([^>]*+)",
    re.DOTALL | re.IGNORECASE,
)
# These are the void elements, and those that the next one of their kind closes.
_NEVER_NESTS = re.compile(
    "area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr"
    "|a|body|colgroup|dd|dt|head|html|li|optgroup|option|p|rp|rt|tbody|td|tfoot|th|thead|tr"
)
_LETTERS = np.array([byte & 31 if bytes([byte]).isalpha() else 0 for byte in range(256)])
_FORMATTING = {"b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong"}
_FORMATTING |= {"tt", "u"}
_MAY_FORMAT = np.zeros(32 * 32, np.bool_)
_MAY_FORMAT[[_LETTERS[ord(n[0])] * 32 + _LETTERS[ord(f"{n} "[1])] for n in _FORMATTING]] = True
_NO_MARKUP = re.compile(
    rb"<(?:!--(.*?)(?:-->|\Z)|(?i:(script|style|textarea|title)\b(.*?)(?:</\2|\Z)))", re.DOTALL
)
_QUOTED = re.compile(r"""=\s*("[^"]*"|'[^']*')""")


def check_page_limits(html: str, content: bytes) -> None:
    """Raise if a page is past a limit. `content` is the page in an encoding that extends ASCII."""
    if _may_exceed_limits(content):
        _check_each_tag(html)


def _may_exceed_limits(content: bytes) -> bool:
    """Return whether upper bounds on a page's nesting exceed a limit.

    This spares most pages the check of each tag, which is slower than the extraction itself.
    """
    data = np.frombuffer(content + b"<   ", np.uint8)
    tags = np.flatnonzero(data == ord("<"))
    if len(tags) > MAX_TAGS + 1:
        raise BadRecordError(f"the page has over {MAX_TAGS:,} tags")
    for at in np.flatnonzero(np.diff(tags) > 2 * MAX_ATTRIBUTES):
        if content.find(b">", tags[at], tags[at] + 2 * MAX_ATTRIBUTES) < 0:
            return True
    if not MAX_DEPTH < len(tags) <= _MAX_ESTIMATED_TAGS:
        return len(tags) > _MAX_ESTIMATED_TAGS
    # Tags are told apart by the first two letters of their names.
    closes = data[tags + 1] == ord("/")
    first, second = _LETTERS[data[tags + 1 + closes]], _LETTERS[data[tags + 2 + closes]]
    names, steps = first * 32 + second, np.where(closes, -1, 1) * (first > 0)
    hidden = [
        at for match in _NO_MARKUP.finditer(content) for at in match.span(match.lastindex or 0)
    ]
    steps[closes & (np.searchsorted(hidden, tags, "right") % 2 == 1)] = 0
    strays = _stray_closing_tags(names, steps)
    formatting = (steps * _MAY_FORMAT[names]).cumsum().max() + strays[_MAY_FORMAT].sum()
    depth = steps.cumsum().max() + strays.sum()
    return bool(depth > MAX_DEPTH or formatting * len(tags) > MAX_REOPENED)


def _stray_closing_tags(names: NDArray[np.int64], steps: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return, for each name, the number of closing tags that close nothing."""
    order = np.argsort(names.astype(np.uint16), kind="stable")
    firsts, open_tags = np.flatnonzero(np.diff(names[order], prepend=-1)), steps[order].cumsum()
    before, strays = np.append(0, open_tags)[firsts], np.zeros(len(_MAY_FORMAT), np.int64)
    strays[names[order[firsts]]] = (before - np.minimum.reduceat(open_tags, firsts)).clip(0)
    return strays


def _check_each_tag(html: str) -> None:
    unclosed, depth, reopened = Counter[str](), 0, 0
    # Of formatting tags with equal attributes, a parser reopens only three.
    styles, copies, active = defaultdict[str, list[str]](list), Counter[str](), 0
    for tag in _TAG.finditer(html):
        if not tag[3]:
            continue
        if len(tag[4]) > MAX_ATTRIBUTES and len(_QUOTED.sub(" ", tag[4]).split()) > MAX_ATTRIBUTES:
            raise BadRecordError(f"the page has a tag with over {MAX_ATTRIBUTES:,} attributes")
        name = tag[3].lower()
        if name not in _FORMATTING:
            reopened += active
        if reopened > MAX_REOPENED:
            raise BadRecordError("the page has too many unclosed tags such as <b> and <font>")
        if _NEVER_NESTS.fullmatch(name):
            continue
        # Only SVG and MathML let a tag close itself.
        closes_itself = tag[4].endswith("/") and (unclosed["svg"] or unclosed["math"])
        step = -min(1, unclosed[name]) if tag[2] else int(not closes_itself)
        unclosed[name] += step
        if (depth := depth + step) > MAX_DEPTH:
            raise BadRecordError(
                f"the page has elements nested or unclosed over {MAX_DEPTH:,} deep"
            )
        if step and name in _FORMATTING:
            if step > 0:
                styles[name].append(style := tag[0])
            else:
                style = styles[name].pop()
            active += min(3, copies[style] + step) - min(3, copies[style])
            copies[style] += step
