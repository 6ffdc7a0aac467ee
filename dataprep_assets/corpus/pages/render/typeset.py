"""Recovers the MathML of a formula that a page holds only as KaTeX or MathJax typeset it.

Their HTML has the parts in the order of drawing, so its text would put a denominator first.
"""

import re
from collections.abc import Iterator

from turbohtml import Element, Text

_TOKENS = ("mi", "mn", "mo", "mtext", "ms")
_LAYOUTS = frozenset(
    [
        "math",
        "mrow",
        "texatom",
        "mstyle",
        "mfrac",
        "msqrt",
        "mroot",
        "msub",
        "msup",
        "msubsup",
        "munder",
        "mover",
        "munderover",
        "mtable",
        "mtr",
        "mlabeledtr",
        "mtd",
        "mphantom",
        "mspace",
        "menclose",
        "mpadded",
    ]
)
_CODE_POINT = re.compile(r"(?:^|mjx-c)([0-9A-F]{2,5})\b")
_HEIGHT = re.compile(r"translate\([^, ]+[, ]+(-?\d+)")
_TALL_BRACKETS = str.maketrans("⎛⎞⎡⎤⎧⎫", "()[]{}", "⎜⎝⎟⎠⎢⎣⎥⎦⎨⎩⎪⎬⎭")
_KATEX_FONTS = {"mathbb": "double-struck", "mathcal": "script", "mathfrak": "fraktur"}
_KATEX_FONTS |= {"mathbf": "bold"}


def _node(name: str, *children: Element | str, **attributes: str) -> Element:
    return Element(name, attributes, [Text(c) if isinstance(c, str) else c for c in children])


def _children(element: Element) -> list[Element]:
    return [child for child in element if type(child) is Element]


def mathjax_mathml(element: Element) -> Element:
    """Return the MathML of MathJax's CHTML or SVG, whose elements are named after MathML's."""
    name = _mathjax_name(element)
    if name in _TOKENS:
        return _node(name, "".join(map(_glyph, element.iter_elements())).translate(_TALL_BRACKETS))
    parts = list(_mathjax_parts(element))
    is_svg = element.tag == "g"
    if name in ("msqrt", "mroot") and is_svg:
        parts = parts[:-1]
    elif name in ("msubsup", "munderover") and is_svg:
        parts[1:] = sorted(parts[1:], key=_height)
    elif name == "msubsup" or (name == "munderover" and element.attr("limits") == "false"):
        parts[1:] = parts[:0:-1]
    elif name == "munderover" and parts and parts[-1].tag == "mjx-munder":
        parts = [*_mathjax_parts(parts[-1]), *parts[:-1]]
    elif name in ("mroot", "mover") and not is_svg and element.attr("limits") != "false":
        parts = parts[1:] + parts[:1]
    has_bar = element.select_one(":scope > rect, :scope > mjx-frac > mjx-dbox")
    attributes = {"linethickness": "0"} if name == "mfrac" and not has_bar else {}
    return _node(name or "mrow", *map(mathjax_mathml, parts), **attributes)


def _mathjax_name(element: Element) -> str:
    name = (element.attr("data-mml-node") or element.tag.removeprefix("mjx-")).lower()
    return name if name in _LAYOUTS or name in _TOKENS else ""


def _mathjax_parts(element: Element) -> Iterator[Element]:
    for child in _children(element):
        if _mathjax_name(child):
            yield child
        elif child.tag != "mjx-surd":
            yield from _mathjax_parts(child)


def _glyph(element: Element) -> str:
    if element.tag in ("text", "mjx-utext"):
        return element.text
    if element.tag == "g":
        return ""
    match = _CODE_POINT.search(element.attr("data-c") or element.attr("class") or "")
    code = int(match[1], 16) if match else 0
    # The private characters are pieces of long braces.
    return chr(code) if code and not 0xD800 <= code < 0xF900 else ""


def _height(element: Element) -> int:
    match = _HEIGHT.search((element.attr("transform") or "")[:100])
    return int(match[1]) if match else 0


def katex_mathml(element: Element) -> Element:
    """Return the MathML of KaTeX's HTML, which stacks the parts of a formula from the bottom up."""
    names = set((element.attr("class") or "").replace("katex-", "").split())
    children = _children(element)
    if "vlist-s" in names or element.tag == "svg":
        return _node("mrow")
    if "mtable" in names:
        columns = [cells for child in children if (cells := _stack(child))]
        rows = zip(*columns, strict=False)
        return _node("mtable", *(_node("mtr", *row) for row in rows))
    if stack := _stack(element):
        return _stacked(element, names, stack)
    if not children or (
        "mop" in names and element.text.isalpha() and not element.select_one(".vlist")
    ):
        font = next((variant for name, variant in _KATEX_FONTS.items() if name in names), "")
        # KaTeX draws the stroke of a negated relation with a character of its own.
        text = element.text.replace("\ue020", "\u0338")
        is_text = element.closest(".text") and text.strip()
        return _node(
            "mtext" if is_text else "mo" if "mop" in names else "mn", text, mathvariant=font
        )
    parts = [katex_mathml(c) if type(c) is Element else _node("mi", c.text) for c in element]
    if len(parts) > 1 and children[-1].has_class("msupsub") and len(scripts := parts[-1]):
        scripts[0].replace_with(_node("mrow", *parts[:-1]))
        return scripts
    return _node("mrow", *parts)


def _stack(element: Element) -> list[Element]:
    """Return the MathML of the rows that an element stacks, if it does."""
    stack = element.select_one(":scope > .vlist-t > .vlist-r > .vlist")
    return [katex_mathml(row) for row in _children(stack)] if stack else []


def _stacked(element: Element, names: set[str], rows: list[Element]) -> Element:
    has_depth = element.select_one(":scope > .vlist-t2")
    if "mfrac" in names and len(rows) > 1:
        return _node("mfrac", rows[-1], rows[0], linethickness="" if len(rows) > 2 else "0")
    if "msupsub" in names:
        name = "msubsup" if len(rows) > 1 else "msub" if has_depth else "msup"
        return _node(name, _node("mrow"), *rows)
    if "sqrt" in names:
        root = element.select_one(":scope > .root, :scope > .katex-root")
        return _node("mroot", rows[0], *_stack(root)) if root else _node("msqrt", rows[0])
    if "op-limits" in names and len(rows) > 1:
        # A limit is set in a smaller size than its operator.
        if element.select_one(":scope > * > * > .vlist > :first-child > .mtight"):
            return _node("munderover", rows[1], rows[0], *rows[2:])
        return _node("mover", *rows)
    if "overline" in names or "underline" in names:
        return _node("menclose", *rows, notation="top" if "overline" in names else "bottom")
    if "accent" in names and len(rows) == 2:
        return _node("mover", rows[0], _node("mo", rows[1].text or "→"))
    if "munder" in names and len(rows) == 2:
        return _node("munder", rows[1], rows[0] if rows[0].text else _node("mo", "⏟"))
    if "mover" in names and len(rows) == 2:
        return _node("mover", rows[0], rows[1] if rows[1].text else _node("mo", "⏞"))
    return _node("mrow", *rows)
