"""Reduces a page to the text that a reader sees, as far as that shows without its style sheets."""

import re

from turbohtml import Element

from dataprep_assets.corpus.pages.conventions import NEEDS_REWRITING, rewrite
from dataprep_assets.corpus.pages.tree import BLOCK_TAGS, LISTS

_NO_TEXT = (
    "audio, canvas, datalist, iframe, map, noembed, noframes, rp, script, style, svg, "
    "template, textarea:not([readonly]), title, video, .mw-editsection, .mw-cite-backlink"
)
_HIDDEN_CLASSES = '[class="hidden"], [class="hide"], [class="d-none"], ' + ", ".join(
    rf".{size}\:hidden, .d-{size}-none" for size in ("sm", "md", "lg")
)
"""The last ones are shown only on small screens, in place of something else."""
_HIDDEN = f"[hidden], noscript, {_HIDDEN_CLASSES}"
_OPENS_ON_A_CLICK = (
    '[hidden="until-found"], [role="tabpanel"], [role="region"][aria-labelledby], '
    '[class*="accordion"], [class*="collaps"], [class*="spoiler"], [class*="tab-"], .tab'
)
_FOR_SCREEN_READERS = (
    ".sr-only, .visually-hidden, .visuallyhidden, .screen-reader-text, .screen-reader-only, "
    ".element-invisible, .show-for-sr"
)
_LINE_NUMBERS = (
    ".linenos, .lineno, .line-number, .line-numbers, .linenumber, .gutter, .blob-num, "
    "pre .ln, pre .lnt"
)
_CODE_LINES = (
    ".code-line, .blob-code, .cm-line, .fragment > .line, .whitespace-pre, .whitespace-pre-wrap"
)
_ANCHORS = 'a[href^="#"], .headerlink'
_PERMALINKS = frozenset(("¶", "#", "§", "🔗", "↩", "↩\ufe0e", "↑", "^", "\u200b", "\uf0c1"))
_ALL = (
    f"[style], [hidden], noscript, {_ANCHORS}, {NEEDS_REWRITING}, "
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
        if element.matches(NEEDS_REWRITING):
            rewrite(element)
        if element.matches(_CODE_LINES):
            element.attrs["xml:space"] = "preserve"
        if _is_hidden(element):
            _hide(element)
        elif _is_mark(element):
            element.decompose()


def _is_hidden(element: Element) -> bool:
    # The slash of a stacked fraction is written for screen readers alone.
    return element.matches(_HIDDEN) or (
        element.matches(_FOR_SCREEN_READERS) and any(map(str.isalnum, element.text))
    )


def _hide(element: Element) -> None:
    if element.matches(_OPENS_ON_A_CLICK) and not element.matches(_FOR_SCREEN_READERS):
        element.attrs.pop("hidden", None)
    elif element.tag not in BLOCK_TAGS and not next(element.iter_elements(BLOCK_TAGS), None):
        element.decompose()
    else:
        element.attrs["hidden"] = ""


def _is_mark(element: Element) -> bool:
    """Return whether an element holds the numbers of lines of code, or the sign of a permalink."""
    if element.tag == "a":
        if (sign := element.text.strip()) not in _PERMALINKS or not element.matches(_ANCHORS):
            return False
        # A sentence or a table of operators may link to the section on such a sign.
        places = "h1, h2, h3, h4, h5, h6, dt, caption, .headerlink, sup"
        return not element.closest("code, pre") and (
            sign not in "#§^↑" or bool(element.closest(places))
        )
    if element.tag in ("pre", "code") and not element.closest("td"):
        return False
    return element.matches(_LINE_NUMBERS) and "".join(element.text.split()).isdigit()


def _apply_style(element: Element, style: str) -> None:
    for name, spelled in dict(_STYLE.findall(style.lower())).items():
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
            case "text-decoration", value if "overline" in value and not element.select_one("*"):
                element.text = "".join(f"{character}\u0305" for character in element.text)
            case "list-style", value if element.tag in LISTS:
                element.attrs["type"] = value.replace("inside", "").replace("outside", "").strip()
