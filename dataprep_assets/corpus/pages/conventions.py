"""Rewrites the markup that has its meaning from a well-known class or from a widget."""

import re

from turbohtml import Element, Text

_SCRIPTS = {"sup": "sup", "superscript": "sup", "sub": "sub", "subscript": "sub"}
_ASIDES = ".sidenote, .marginnote, .tooltiptext, .tooltip-text, .tooltip-content"
_FRACTION_PARTS = ".sfrac .num, .sfrac .den, .frac > .num, .frac > .den"
_FOOTNOTE_MARKS = 'a:is(.footnote-reference, .footnote-ref, [role="doc-noteref"])'
NEEDS_REWRITING = (
    f"select, sup + br, ol > div, pre > code, {_FOOTNOTE_MARKS}, "
    f"span[class]:is({', '.join(f'.{name}' for name in _SCRIPTS)}, {_ASIDES}, {_FRACTION_PARTS})"
)
_ONE_TERM = re.compile(r"\s*(?:[\d.,]+|\w)\s*")


def rewrite(element: Element) -> None:
    if element.tag == "select":
        shown = element.select_one("option[selected]") or element.select_one("option")
        # Only inside a sentence is the chosen option a word.
        is_word = type(before := element.previous_sibling) is Text and before.data[-2:-1].isalpha()
        element.text = shown.text if shown and is_word else ""
    elif element.tag == "br":
        _join_stacked_scripts(element)
    elif element.tag == "div":
        if element.select_one(":scope > li"):
            element.unwrap()
    elif element.tag == "code":
        # Some highlighters leave the line ends to a style sheet.
        for line in () if "\n" in element.text.strip() else element.select(":scope > span.line"):
            line.tag = "div"
    elif element.tag == "a":
        if element.text.isdigit() and not element.select_one("sup") and not element.closest("sup"):
            _enclose(element, "[", "]")
    elif element.matches(_ASIDES):
        _enclose(element, " (", ")")
    elif element.matches(_FRACTION_PARTS):
        if not _ONE_TERM.fullmatch(element.text):
            _enclose(element, "(", ")")
    elif element.tag == "span" and _is_script(element):
        element.tag = next(tag for name, tag in _SCRIPTS.items() if element.has_class(name))


def _is_script(element: Element) -> bool:
    """Return whether a span is short and touches its base. `sub` also names subtitles."""
    base = element.previous_sibling
    return len(element.text) < 20 and bool(base and base.text[-1:].strip())


def _join_stacked_scripts(line_break: Element) -> None:
    """Remove the break that sets a charge above a count, as in the formula of an ion."""
    neighbours = line_break.previous_sibling, line_break.next_sibling
    if [node.tag for node in neighbours if type(node) is Element] == ["sup", "sub"]:
        line_break.decompose()


def _enclose(element: Element, opening: str, closing: str) -> None:
    if element.text.strip():
        element.insert(0, Text(opening))
        element.append(Text(closing))
