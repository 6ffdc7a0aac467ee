"""Reduces a page to the text that a reader sees, as far as that shows without its style sheets."""

import re

from turbohtml import Element

from dataprep_assets.corpus.pages.tree import BLOCK_TAGS, LISTS

_NO_TEXT = (
    "audio, canvas, datalist, iframe, map, noembed, noframes, rp, script, select, style, svg, "
    "template, textarea:not([readonly]), title, video, .mw-editsection, .mw-cite-backlink"
)
_HIDDEN_CLASSES = '[class="hidden"], [class="hide"], [class="d-none"]'
_HIDDEN = f"[hidden], noscript, {_HIDDEN_CLASSES}"
_OPENS_ON_A_CLICK = (
    '[hidden="until-found"], [role="tabpanel"], [role="region"][aria-labelledby], '
    '[class*="accordion"], [class*="collaps"], [class*="spoiler"], [class*="tab-"]'
)
_FOR_SCREEN_READERS = (
    ".sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text, .screen-reader-only, "
    ".element-invisible, .show-for-sr"
)
_LINE_NUMBERS = (
    ".linenos, .lineno, .line-number, .line-numbers, .linenumber, .gutter, .blob-num, "
    "pre .ln, pre .lnt"
)
_CODE_LINES = ".code-line, .blob-code, .cm-line, .whitespace-pre, .whitespace-pre-wrap"
_ANCHORS = 'a[href^="#"], .headerlink'
_PERMALINKS = frozenset(("¶", "#", "§", "🔗", "↩", "↩\ufe0e", "↑", "^", "\u200b", "\uf0c1"))
_ALL = (
    f"[style], [hidden], noscript, {_ANCHORS}, "
    f"[class]:is({_HIDDEN_CLASSES}, {_FOR_SCREEN_READERS}, {_LINE_NUMBERS}, {_CODE_LINES})"
)
_STYLE = re.compile(
    r"(?:^|;)\s*+(display|visibility|white-space|vertical-align|text-decoration|list-style)"
    r"(?:-line|-type)?\s*+:\s*+([^;!]*+)"
)


def keep_visible(body: Element) -> None:
    """Remove what is no visible text, and express by tags what the page says by inline styles.

    A hidden block is only marked `hidden`, since some pages hide all their text until a script has
    run. An element whose white space counts is marked `xml:space`.
    """
    body.remove(_NO_TEXT)
    # One search of the page is several times faster than one for each kind of element.
    for element in body.select(_ALL):
        if style := element.attr("style"):
            _apply_style(element, style)
        if element.matches(_CODE_LINES):
            element.attrs["xml:space"] = "preserve"
        if _is_hidden(element):
            _hide(element)
        elif _is_mark(element):
            element.decompose()


def _is_hidden(element: Element) -> bool:
    # The slash of a stacked fraction is written for screen readers alone.
    return element.matches(_HIDDEN) or (
        element.matches(_FOR_SCREEN_READERS) and any(map(str.isalpha, element.text))
    )


def _hide(element: Element) -> None:
    if element.tag not in BLOCK_TAGS and not next(element.iter_elements(BLOCK_TAGS), None):
        element.decompose()
    elif element.matches(_OPENS_ON_A_CLICK):
        element.attrs.pop("hidden", None)
    else:
        element.attrs["hidden"] = ""


def _is_mark(element: Element) -> bool:
    """Return whether an element holds the numbers of lines of code, or the sign of a permalink."""
    if element.tag == "a":
        is_sign = element.text.strip() in _PERMALINKS
        return is_sign and element.matches(_ANCHORS) and not element.closest("code, pre")
    return element.matches(_LINE_NUMBERS) and "".join(element.text.split()).isdigit()


def _apply_style(element: Element, style: str) -> None:
    for name, spelled in _STYLE.findall(style.lower()):
        match name, spelled.strip():
            case ("display", "none") | ("visibility", "hidden"):
                element.attrs["hidden"] = ""
            case "display", "block" | "flex" | "list-item" if element.tag == "span":
                element.tag = "div"
            case "display", "inline" if element.tag == "div":
                element.tag = "span"
            case "white-space", "pre" | "pre-wrap" | "break-spaces":
                element.attrs["xml:space"] = "preserve"
            case "vertical-align", "super" | "sub" as place if element.tag in ("span", "font"):
                element.tag = place[:3]
            case "text-decoration", value if "line-through" in value:
                if element.tag not in ("table", "tbody", "tr", "ul", "ol"):
                    element.wrap_children(Element("del"))
            case "list-style", value if element.tag in LISTS:
                element.attrs["type"] = value
