"""Removes the boilerplate and the lists of links that stand inside the main content."""

from collections.abc import Iterator

from turbohtml import Element

from dataprep_assets.corpus.pages.content import hints
from dataprep_assets.corpus.pages.content.blocks import TEXT_TAGS, PageBlock, is_sentence
from dataprep_assets.corpus.pages.content.boilerplate import SOME_PROSE
from dataprep_assets.corpus.pages.tree import HEADINGS, LISTS

_INTRODUCTION = 30
"""A line that ends in a colon and is shorter, such as "Read also:", may only label its links."""
_LABEL = 60
_COLONS = (":", "：")
_ITEMS = ("li", "dt", "dd")
_TEXT_LEVEL = 7


def prune(block: PageBlock, total: float, is_article: bool) -> None:
    """Remove a block's boilerplate from the page. `total` is the score of all that is kept."""
    previous, later_prose = (
        None,
        sum([child.score for child in block.children if child.weight == 1]),
    )
    for child in block.children:
        later_prose -= child.score if child.weight == 1 else 0
        if child.weight < 1 and (not child.weight or child.score <= total / 2):
            _remove(child)
        elif child.links and _is_navigation(child, block):
            if (
                not previous
                or _is_table_of_contents(child)
                or not _introduces(previous, child, is_article, later_prose)
            ):
                _remove(child)
                if previous and previous.text.endswith(_COLONS) and previous.size < _INTRODUCTION:
                    _remove(previous)
        elif child.children:
            prune(child, total, is_article)
        previous = child
    _remove_emptied_headings(block)
    block.children = [child for child in block.children if child.size]
    block.size = sum([child.size for child in block.children])


def _is_navigation(block: PageBlock, parent: PageBlock) -> bool:
    if block.links < 0.6 * block.size or block.score > 3 * SOME_PROSE:
        return False
    if block.holds & (hints.TITLE | hints.CODE | hints.NOTE) or parent.tag == "blockquote":
        return False
    # A list is kept or removed whole, and a heading goes only with its section.
    return not (block.tag in _ITEMS or parent.tag in _ITEMS or block.tag in HEADINGS)


def _introduces(
    previous: PageBlock, links: PageBlock, is_article: bool, later_prose: float
) -> bool:
    """Return whether some links are a part of the text, as a list of countries may be."""
    if previous.text.endswith(_COLONS):
        return previous.size >= _INTRODUCTION or (not is_article and links.tag in LISTS)
    is_text = previous.size and (is_sentence(previous.text) or previous.tag in HEADINGS - {"h1"})
    return bool(is_text) and not is_article and links.tag in LISTS and later_prose > SOME_PROSE / 4


def _is_table_of_contents(block: PageBlock) -> bool:
    links = [a for node in block.nodes if type(node) is Element for a in node.select("a[href]")]
    return len(links) > 2 and all((link.attr("href") or "").startswith("#") for link in links)


def _remove_emptied_headings(block: PageBlock) -> None:
    """Remove each heading below which all was removed, such as that of related articles."""
    next_level, is_emptied = 0, False
    for child in reversed(block.children):
        level = int(child.tag[1]) if child.tag in HEADINGS else _TEXT_LEVEL
        if not child.size:
            is_emptied = True
        elif is_emptied and next_level <= level < _TEXT_LEVEL and not child.hint & hints.TITLE:
            _remove(child)
        else:
            next_level, is_emptied = level, False


def trim_labels(kept: list[PageBlock]) -> None:
    """Remove the dates, names and other labels that stand before and after an article's prose."""
    blocks = list(_text_blocks(kept))
    places = [
        place
        for place, block in enumerate(blocks)
        if block.prose > SOME_PROSE or block.tag in ("pre", "table")
    ]
    if not places:
        return
    for block in blocks[: places[0]] + blocks[places[-1] + 1 :]:
        is_label = block.size < _LABEL and block.text and not is_sentence(block.text)
        if is_label and block.tag == "div" and not _may_be_content(block):
            _remove(block)


def _may_be_content(block: PageBlock) -> bool:
    return any(sign in block.text for sign in "$\\=") or block.has("code, sup, sub, br")


def _text_blocks(blocks: list[PageBlock]) -> Iterator[PageBlock]:
    stack = blocks[::-1]
    while stack:
        if (block := stack.pop()).tag in TEXT_TAGS or not block.children:
            yield block
        else:
            stack += block.children[::-1]


def _remove(block: PageBlock) -> None:
    for node in block.nodes:
        # The later items of a list keep their numbers.
        if type(node) is Element and block.tag == "li" and not block.hint & hints.HIDDEN:
            node.clear()
        else:
            node.decompose()
    block.size = 0
