"""Reads what an element is for from its tag, its role and the words in its class and id.

The words are those that web authors commonly use. None is particular to a site.
"""

import re
from functools import lru_cache

from turbohtml import Element

from dataprep_assets.corpus.pages.tree import HEADINGS

# Hints are the bits of a plain integer, which is many times faster than an `IntFlag`.
BOILERPLATE = 1 << 0
"""Navigation, footers and the like. Such a name may also be on a wrapper of the whole page."""
DOUBTFUL = 1 << 1
"""Boilerplate if it is short. Such names are also given to parts of the content."""
NOTICE = 1 << 2
"""A dialog or a notice about cookies, which is no content even if the page has nothing else."""
ASIDE = 1 << 3
COMMENTS = 1 << 4
CAPTION = 1 << 5
HIDDEN = 1 << 6
ARTICLE = 1 << 7
"""An article or a page's main part, which may also hold its header and its comments."""
BODY = 1 << 8
"""The text of an article."""
ANSWER = 1 << 9
"""A question or an answer."""
NOTE = 1 << 10
"""A footnote, a warning or a quotation."""
SECTION = 1 << 11
TITLE = 1 << 12
"""The page's title, or a block that holds it."""
CODE = 1 << 13
REPLY = 1 << 14


def _table(words_by_hint: dict[int, str]) -> dict[str, int]:
    return {word: hint for hint, words in words_by_hint.items() for word in words.split()}


_TAGS = _table(
    {
        BOILERPLATE: "footer nav search",
        DOUBTFUL: "button form",
        NOTICE: "dialog",
        ASIDE: "aside",
        CAPTION: "figcaption",
        ARTICLE: "article main",
        SECTION: "section",
        CODE: "pre",
    }
)
_ROLES = _table(
    {
        BOILERPLATE: "banner contentinfo doc-toc menu menubar navigation search toolbar tooltip",
        DOUBTFUL: "button tablist",
        NOTICE: "alertdialog dialog",
        ASIDE: "complementary",
        ARTICLE: "article main",
        NOTE: "note doc-footnote doc-endnotes",
    }
)
_WORDS = _table(
    {
        BOILERPLATE: """nav navi navbar navigation navbox navheader navfooter docnav subnav topnav
            menu submenu breadcrumb breadcrumbs pagination pager paging toctree toolbar topbar
            masthead sphinxsidebar rail footer copyright colophon modal popup tooltip
            advert advertisement advertising adsense newsletter subscribe signup
            related relatedposts recommended recirc popular trending
            byline bio authorbox postmeta catlinks postprofile userinfo
            noprint printfooter nocontent""",
        DOUBTFUL: """toc skip disclaimer disclosure overlay dropdown notices
            ad ads sponsor sponsored promo banner cta subscription login paywall donate donation
            share sharing shares social socials follow recommendations teaser teasers
            author authors meta metadata tags categories timestamp date published
            signature profile avatar reactions vote voting rating ratings feedback
            btn button buttons actions controls""",
        NOTICE: "cookie cookies consent gdpr",
        ASIDE: "sidebar",
        COMMENTS: "comment comments commentlist respond disqus kommentar kommentare",
        CAPTION: "caption credit credits gallery slideshow carousel",
        ANSWER: "answer answers question",
        REPLY: "reply replies",
        NOTE: "footnote footnotes sidenote note admonition callout warning caution tip quote",
        SECTION: "section sect chapter appendix preface",
    }
)
_BODY_STARTS = ("article", "entry", "post", "story", "blog", "news", "markdown")
_BODY_ENDS = ("body", "content", "text")
_BODY_NAME = re.compile(f"(?:{'|'.join(_BODY_STARTS)})[-_]*(?:{'|'.join(_BODY_ENDS)})$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HASH = re.compile(r"(?<![^\W_])(?=[^\W_]*?\d[A-Za-z])[^\W_]+")
"""A generated name, such as 3ad1, whose letters spell words only by chance."""
# Such names tell of the page's state, of its topics or of a style, but not what the element is.
_NO_PURPOSE = re.compile(
    r"(?:^|[-_])(?:has|with|without|no|not|is|show|hide)[-_A-Z]|^(?:tag|category|topic)-|[:\[]"
    r"|(?:comment|cookie)s?[-_](?:open|closed|enabled|disabled|accepted|allowed)"
    r"|(?:member|method|function|type|class)[-_]?[sS]ignature"
)
_KEYWORDS = {
    spelled
    for word in (*_WORDS, *(start + end for start in ("", *_BODY_STARTS) for end in _BODY_ENDS))
    for spelled in (word, word.title(), word.upper())
}
"""A quick first test, since most class names have none of these words."""
_MANUAL_SECTION = re.compile(
    r"(?:(?:sub)*section(?:-level-extent)?|sect\d|chapter)(?: level\d)?$|level\d$"
)
_MAX_NAMES = 500
_MAX_ID_WORDS = 3


def hint_of(element: Element, tag: str) -> int:
    hint = _TAGS.get(tag, 0)
    for attribute in element.attrs:
        if attribute == "class":
            hint |= _hint_of_names((element.attr("class") or "")[:_MAX_NAMES])
        elif attribute == "id":
            named = _hint_of_names((element.attr("id") or "")[:_MAX_NAMES])
            hint |= named if named and not _is_named_for_its_text(element) else 0
        elif attribute == "role":
            hint |= _ROLES.get(element.attr("role") or "", 0)
        elif attribute == "hidden":
            hint |= HIDDEN
        elif attribute == "itemprop" and element.attr("itemprop") == "articleBody":
            hint |= BODY
    return hint


@lru_cache(1 << 14)
def _hint_of_names(names: str) -> int:
    hint = 0
    if _KEYWORDS.isdisjoint(_WORD.findall(names)):
        return hint
    for name in (all_names := names.split()):
        # In a long list, a name of two letters is generated too.
        hint |= _hint_of_name(name) if len(name) > 2 or len(all_names) < 6 else 0
    return hint


@lru_cache(1 << 15)
def _hint_of_name(name: str) -> int:
    hint = 0
    for word in _WORD.findall(_HASH.sub("", name)):
        hint |= _WORDS.get(word.lower(), 0)
    if _BODY_NAME.search(name.lower()):
        hint |= BODY
    return 0 if hint and _NO_PURPOSE.search(name) else hint


def _is_named_for_its_text(element: Element) -> bool:
    """Return whether an id may come from a heading: a manual has a section on comments too."""
    if element.tag in HEADINGS or element.tag in ("dl", "dt", "figure"):
        return True
    if len(_WORD.findall(name := element.attr("id") or "")) > _MAX_ID_WORDS or "." in name:
        return True
    if _MANUAL_SECTION.match(element.attr("class") or "") and element.select_one("h1, h2, h3, h4"):
        return True
    if element.tag != "section":
        return False
    neighbours = (element.parent, _sibling(element, -1), _sibling(element, 1))
    return bool(element.select_one("a.headerlink")) or any(
        type(other) is Element
        and other.tag == element.tag
        and other.attr("id")
        and other.attr("class") == element.attr("class")
        and (other is element.parent or other.select_one("h1, h2, h3, h4"))
        for other in neighbours
    )


def _sibling(element: Element, direction: int) -> Element | None:
    siblings = element.next_siblings if direction > 0 else element.previous_siblings
    return next((node for node in siblings if type(node) is Element), None)
