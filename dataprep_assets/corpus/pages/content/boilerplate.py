"""Weighs each block by how likely it is to be content, and scores the containers by that.

A name is only a hint: `sidebar` is also on the wrapper of a page that has a sidebar. So a block
that holds the page's title or most of its prose is spared, and any other still counts a little.
Comments and notices often outweigh the text, so they count only on a page that has no other.
"""

import re
from dataclasses import dataclass

from turbohtml import Element

from dataprep_assets.corpus.pages.content import hints
from dataprep_assets.corpus.pages.content.blocks import PageBlock, is_sentence
from dataprep_assets.corpus.pages.content.metadata import Metadata
from dataprep_assets.corpus.pages.tree import HEADINGS

SOME_PROSE = 100
"""About one sentence."""
_MUCH_PROSE = 500
"""More than a teaser, a caption or an advertisement has."""
_UNLIKELY, _NEVER = 0.1, 0.0
_NAMED = (
    hints.COMMENTS | hints.NOTICE | hints.BOILERPLATE | hints.ASIDE | hints.DOUBTFUL | hints.HIDDEN
)
_NUMBERED = re.compile(r"[^\W\d]+\.? ?\d+(?:[.-]\d+)*[.:\s]")
_AD_LABELS = frozenset(
    [
        "advertisement",
        "advertisements",
        "anzeige",
        "werbung",
        "publicité",
        "publicidad",
        "publicidade",
        "pubblicità",
        "reklama",
        "реклама",
        "广告",
        "廣告",
        "広告",
        "광고",
    ]
)


def weigh(page: PageBlock, metadata: Metadata) -> bool:
    """Set the weight and the score of every block, and return whether the page is a discussion."""
    is_discussion = metadata.is_discussion
    apart = hints.NOTICE | (0 if is_discussion else hints.COMMENTS)
    if _prose_of(page, apart) and not _has_own_text(page):
        # A page with nothing but comments is a forum. One with only a notice may be a policy.
        if not is_discussion and _prose_of(page, hints.COMMENTS):
            is_discussion, apart = True, hints.NOTICE
        else:
            _take_notice_for_text(page)
    prose = page.prose - _prose_of(page, apart)
    _Weigher(metadata.is_article and not is_discussion, is_discussion, prose).score(page, None, 0)
    return is_discussion


def _has_own_text(page: PageBlock) -> bool:
    """Return whether a page has a sentence in a block that is not named as boilerplate."""
    stack = list(page.children)
    while stack:
        if (block := stack.pop()).prose and (not block.hint & _NAMED or block.hint & hints.TITLE):
            is_long = block.size > (SOME_PROSE / 3 if is_sentence(block.text) else 2 * SOME_PROSE)
            if (
                block.text
                and block.tag not in HEADINGS
                and is_long
                and block.prose > block.size / 11
            ):
                return True
            stack += block.children
        elif block.prose > _MUCH_PROSE and not block.hint & (hints.COMMENTS | hints.NOTICE):
            stack += block.children
    return False


def _take_notice_for_text(page: PageBlock) -> None:
    """Clear the hint of the notices that follow the title and have nothing to click on."""
    follows_title = False
    for block in page.walk():
        follows_title |= block.tag in HEADINGS and bool(block.hint & hints.TITLE)
        if follows_title and block.hint & hints.NOTICE and not block.has("button, input"):
            block.hint &= ~hints.NOTICE
            return


def _prose_of(page: PageBlock, hint: int) -> float:
    """Return the prose of the blocks that have one of these hints, and do not hold the title."""
    prose, stack = 0.0, list(page.children)
    while stack:
        if (block := stack.pop()).hint & hint and not block.hint & hints.TITLE:
            prose += block.prose
        elif block.prose:
            stack += block.children
    return prose


@dataclass(frozen=True)
class _Weigher:
    is_article: bool
    is_discussion: bool
    prose: float

    def score(self, block: PageBlock, parent: PageBlock | None, around: int) -> None:
        """Score a block. `around` has the hints of the blocks that it is in."""
        block.holds, block.score = block.hint, 0 if block.children else block.prose
        inside = around | block.hint if parent else 0
        for child in block.children:
            self.score(child, block, inside)
            block.score += child.score * child.weight
            if child.weight == 1 and (child.score > SOME_PROSE or child.holds & hints.CODE):
                block.holds |= child.holds
        is_suspect = block.hint or block.links or block.size < 20
        if is_suspect and parent and not block.hint & hints.TITLE:
            block.weight = self._weight(block, parent, around)

    def _weight(self, block: PageBlock, parent: PageBlock, around: int) -> float:
        hint = block.hint
        if block.tag == "pre" and not hint & hints.HIDDEN:
            return 1
        # Inside an article, a block named "cookies" may be a recipe or a manual's section.
        is_in_text = around & (hints.ARTICLE | hints.BODY) and block.score > _MUCH_PROSE
        if hint & hints.NOTICE and not is_in_text and not block.holds & (hints.BODY | hints.CODE):
            return _UNLIKELY if block.holds & hints.ARTICLE else _NEVER
        if hint & hints.COMMENTS and (not self.is_discussion or around & hints.ANSWER):
            return _NEVER
        if hint & hints.HIDDEN:
            return _UNLIKELY
        if block.tag in ("nav", "footer") and parent.tag != "blockquote":
            return _UNLIKELY if block.score > _MUCH_PROSE else _NEVER
        if block.score > self.prose / 2 or parent.tag == "blockquote":
            return 1
        return _UNLIKELY if self._is_boilerplate(block, parent, around) else 1

    def _is_boilerplate(self, block: PageBlock, parent: PageBlock, around: int) -> bool:
        if block.hint & hints.BOILERPLATE:
            return True
        if block.hint & hints.ASIDE:
            return self.is_article or not _is_note(block, parent)
        if block.holds & hints.CODE or block.score > _MUCH_PROSE:
            return False
        if block.hint & hints.DOUBTFUL:
            return not block.hint & hints.NOTE and not (block.tag == "table" and block.has("th"))
        if block.hint & hints.CAPTION:
            return self.is_article and _is_photo_caption(block, parent)
        if block.links and block.children:
            may_tease = self.is_article or (block.tag == "article" and not self.is_discussion)
            return may_tease and not around & hints.BODY and _is_teaser(block, parent)
        return block.size < 20 and block.text.lower().strip("- ") in _AD_LABELS


def _is_note(aside: PageBlock, parent: PageBlock) -> bool:
    """Return whether an aside belongs to the text, as a manual's footnotes and boxes do."""
    if aside.holds & (hints.NOTE | hints.CODE):
        return True
    return (
        bool(parent.hint & hints.SECTION)
        and aside.links < aside.size / 3
        and parent.prose > aside.prose
    )


def _is_photo_caption(block: PageBlock, parent: PageBlock) -> bool:
    """Return whether a caption describes a picture, and has no number for the text to cite."""
    if (
        parent.tag == "figure"
        and len(parent.children) < 10
        and parent.has("table, pre, blockquote")
    ):
        return False
    return not _NUMBERED.match(block.text or block.nodes[0].text.strip())


def _is_teaser(block: PageBlock, parent: PageBlock) -> bool:
    """Return whether a block is another page's headline, with a few words about it."""
    if (
        len(block.children) < 2
        or block.tag in ("dl", "dd", "section")
        or block.size > 2 * _MUCH_PROSE
    ):
        return False
    # Inside an article, such blocks are the items of a list, as in "The ten best boats".
    if (
        block.tag != "article"
        and type(node := parent.nodes[0]) is Element
        and node.closest("article")
    ):
        return False
    heading = next((inner for inner in block.walk() if inner.tag in HEADINGS), None)
    return bool(heading and heading.links)
