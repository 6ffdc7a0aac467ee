"""Writes in plain text the markup that changes what a word or a number means."""

import re

from turbohtml import Comment, Element, Node

from dataprep_assets.corpus.pages.tree import BLOCK_TAGS

_PLAIN_SCRIPT = re.compile(r"[-+\u2212]?\d+|[^\W\d_]+|.")
_RAISED_ANYWAY = re.compile(r"[®™©℠°ºª*†‡'\u2032\u2033,\s]+|\[[^\]]*\]")
_ENGLISH_ORDINAL = re.compile(r"1st|2nd|3rd|\wth")
_ORDINALS = {
    "fr": re.compile(r"[\dIVX](?:e|er|re|ère|ème|eme|es|nde?)|M(?:me|lle|gr)s?|[nN]os?"),
    **dict.fromkeys(("es", "gl", "it", "pt"), re.compile(r"[\d.](?:[oa]s?|er)|[nN]o")),
    "nl": re.compile(r"\d(?:e|de|ste)"),
}
_FRACTION_SLASHES = ("/", "\u2044")
_MAX_ALT = 40
_LIST_STYLES = {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_LIST_STYLES |= {"lower-roman": "i", "upper-roman": "I"}
_ROMAN_DIGITS = ("", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac")


def script(element: Element, text: str) -> str:
    """Return the text of a `sup` or `sub` as in `2^32`, `H_2O` and `x^{n+1}`."""
    before, after = neighbour(element, -1), neighbour(element, 1)
    if element.tag == "sub":
        if before in _FRACTION_SLASHES and text.isdigit():
            return text
    elif _RAISED_ANYWAY.fullmatch(text) or _is_ordinal(element, before + text):
        return text
    elif _is_footnote_mark(element, text):
        return f"[{text}]"
    elif after in _FRACTION_SLASHES and text.isdigit() and _precedes_denominator(element):
        return f" {text}" if before.isdigit() else text
    runs_on = after.isdigit() or (after.isalpha() and text[-1].isalpha())
    is_plain = _PLAIN_SCRIPT.fullmatch(text) and not runs_on
    return ("^" if element.tag == "sup" else "_") + (text if is_plain else f"{{{text}}}")


def _is_footnote_mark(element: Element, text: str) -> bool:
    link = element.select_one("a[href]") or element.closest("a[href]")
    if not link or (link.text.strip() != text and link.closest("sup") != element):
        return False
    address = link.attr("href") or ""
    return address.startswith("#") or ("#" in address and text.isdigit())


def _is_ordinal(element: Element, ending: str) -> bool:
    """Return whether a superscript is a word's ending, as in "1st", or "2e" on a French page."""
    if _ENGLISH_ORDINAL.fullmatch(ending):
        return True
    marked = element.closest("[lang]")
    pattern = _ORDINALS.get((marked.attr("lang") or "")[:2].lower()) if marked else None
    return bool(pattern and pattern.fullmatch(ending))


def _precedes_denominator(element: Element) -> bool:
    slash = element.next_sibling
    below = slash.next_sibling if slash and slash.text in _FRACTION_SLASHES else None
    return type(below) is Element and below.tag == "sub"


def neighbour(element: Element, direction: int, skips_spaces: bool = False) -> str:
    """Return the character that stands before (-1) or after (1) an element on its line."""
    node: Node = element
    # The bound keeps a long row of empty elements from costing quadratic time.
    for _ in range(20):
        sibling = node.next_sibling if direction > 0 else node.previous_sibling
        node = sibling or node.parent or node
        if type(node) is Element and (node.tag in BLOCK_TAGS or node.tag == "br"):
            break
        if sibling and type(node) is Element and node.tag in ("sup", "sub"):
            return "^"
        if sibling and type(node) is not Comment:
            text = node.text.strip() if skips_spaces else node.text
            if text:
                return text[0 if direction > 0 else -1]
    return ""


def picture(element: Element, is_in_cell: bool) -> str:
    """Return the alternative text of a picture that stands for a word: an emoji, or an icon."""
    alt = " ".join((element.attr("alt") or "").split())
    if not 0 < len(alt) <= _MAX_ALT:
        return ""
    if not any(map(str.isalnum, alt)) and not alt.isascii():
        return alt
    before, after = neighbour(element, -1, True), neighbour(element, 1, True)
    if is_in_cell and not before and not after:
        return alt
    if not (before and after) or element.closest("a"):
        return ""
    # A picture of a rare Chinese character has no spaces around it.
    is_word = neighbour(element, -1).isspace() and neighbour(element, 1).isspace()
    return alt if len(alt) == 1 or (is_word and alt.count(" ") < 2) else ""


def list_number(number: int, style: str) -> str:
    """Return the number of a list's item, as a browser shows it for this `type` or CSS style."""
    kind = _LIST_STYLES.get(style, style)
    if kind in ("a", "A") and number > 0:
        letters = ""
        while number:
            number, letter = divmod(number - 1, 26)
            letters = chr(ord(kind) + letter) + letters
        return letters
    if kind in ("i", "I") and 0 < number < 4000:
        places = zip(f"{number:04}", ("M  ", "CDM", "XLC", "IVX"), strict=True)
        roman = "".join(_ROMAN_DIGITS[int(d)].translate(str.maketrans("abc", s)) for d, s in places)
        return roman if kind == "I" else roman.lower()
    return str(number)
