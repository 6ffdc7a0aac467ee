"""Finds the part of a page that holds its text, and the title and the lead above that."""

import re
from itertools import islice

from turbohtml import Document, Element, Node

from dataprep_assets.corpus.pages.content import hints
from dataprep_assets.corpus.pages.content.blocks import TEXT_TAGS, PageBlock, is_sentence, measure
from dataprep_assets.corpus.pages.content.boilerplate import weigh
from dataprep_assets.corpus.pages.content.metadata import Metadata
from dataprep_assets.corpus.pages.content.pruning import prune, trim_labels
from dataprep_assets.corpus.pages.tree import HEADINGS, LISTS

_SHARE, _SHARE_IF_NAMED = 0.8, 0.5
"""With this share of its container's score, one child is taken for the whole content."""
_STAYS_WHOLE = LISTS | {"blockquote", "del", "s", "strike"}
_POSTS = frozenset(("post", "message"))
_ENOUGH = 500
_PARAGRAPH = 40
"""The score of a short paragraph."""
_HOME = re.compile(r"(?:https?:)?(?://[^/]*)?/?(?:index\.\w+)?")


def main_part(document: Document, metadata: Metadata) -> Element | None:
    """Return the `main` or `article` that plainly holds a page's text, or else the body.

    The rest of such a page is then not even measured, which saves a third of the time.
    """
    parts = 'main, [role="main"], article' if metadata.is_article else 'main, [role="main"]'
    for heading in islice(document.iter_elements("h1"), 3):
        if heading.closest("[hidden], noscript, template, dialog"):
            continue
        if (part := heading.closest(parts)) and _holds_most_paragraphs(part, document):
            return part
    return document.select_one("body")


def _holds_most_paragraphs(part: Element, document: Document) -> bool:
    inside, in_all = (
        sum([len(p.text) for p in root.iter_elements("p")]) for root in (part, document)
    )
    return inside > _ENOUGH and inside > in_all * (0.7 if part.tag == "article" else 0.5)


def main_content(body: Element, metadata: Metadata) -> list[Node]:
    """Return the nodes of the main content, after removing the boilerplate that is in them."""
    page = measure(body, _title(body, metadata), metadata.is_article)
    kept = _narrow(page, weigh(page, metadata), body.tag == "article")
    lead = _lead(page, kept)
    content = PageBlock("body", [], children=lead + kept)
    prune(content, sum(block.score for block in kept), metadata.is_article)
    # Some forums call their threads articles.
    if metadata.is_article and not body.select_one(".post + .post, .message + .message"):
        trim_labels([block for block in kept if block.size])
    return [node for block in content.children for node in block.nodes if node.parent]


def _title(body: Element, metadata: Metadata) -> Element | None:
    """Return the heading that repeats most of the page's title, or else an `h1`."""
    best, best_rank = None, 9.0
    for heading in body.iter_elements(("h1", "h2", "h3")):
        text, is_h1 = " ".join(heading.text.lower().split()), heading.tag == "h1"
        is_quoted = text in metadata.title and (is_h1 or len(text) > 10)
        if not text or not (is_quoted or is_h1):
            continue
        link = heading.select_one("a[href]") or heading.closest("a[href]")
        if link and _HOME.fullmatch(link.attr("href") or ""):
            continue
        rank: float = (
            len(text) * is_quoted + 15 * is_h1 + 10 * bool(heading.closest("article, main"))
        )
        if heading.closest('[hidden], nav, aside, footer, dialog, [role="dialog"]'):
            rank /= 10
        if rank > best_rank:
            best, best_rank = heading, rank
    return best


def _narrow(block: PageBlock, is_discussion: bool, is_in_article: bool) -> list[PageBlock]:
    """Go down into the child that has most of the prose, for as long as no text is left behind."""
    if not (children := block.children) or block.tag in _STAYS_WHOLE:
        return [block]
    best = max(children, key=lambda child: child.score * child.weight)
    is_in_article = is_in_article or block.tag == "article" or bool(block.hint & hints.BODY)
    is_named = _is_named_as_content(best) and not is_discussion
    share = _SHARE_IF_NAMED if is_named else _SHARE
    if not 0 < best.score * best.weight >= share * block.score:
        return [block]
    others = [child for child in children if child is not best and child.weight == 1]
    is_text = best.tag in TEXT_TAGS or not best.children
    # Inside an article, only a name shows that the other parts are not its text.
    if others and (is_text or (is_in_article and not best.holds & (hints.BODY | hints.ARTICLE))):
        return [block]
    best.weight = 1
    places = [
        place
        for place, child in enumerate(children)
        if child is best or (child.weight == 1 and _continues(child, best, is_discussion))
    ]
    first, last = places[0], places[-1]
    kept = (
        _narrow(best, is_discussion, is_in_article) if first == last else children[first : last + 1]
    )
    if first and not best.hint & hints.TITLE and _is_heading(children[first - 1]):
        return [children[first - 1], *kept]
    return kept


def _is_named_as_content(block: PageBlock) -> bool:
    is_titled_article = block.holds & hints.ARTICLE and block.hint & hints.TITLE
    return bool(is_titled_article or block.holds & hints.BODY or block.tag == "main")


def _is_heading(block: PageBlock) -> bool:
    while len(block.children) == 1 and block.tag not in HEADINGS and block.weight == 1:
        block = block.children[0]
    return block.tag in HEADINGS and not block.links


def _continues(other: PageBlock, best: PageBlock, is_discussion: bool) -> bool:
    """Return whether a small neighbour of the best block is a part of the same text."""
    parts = hints.ANSWER | hints.REPLY | hints.NOTE | (hints.COMMENTS if is_discussion else 0)
    if other.holds & hints.CODE or (other.holds & parts and other.prose):
        return True
    if other.tag in ("p", "blockquote", "dl", "table", "ul", "ol") and other.tag != best.tag:
        is_prose = other.score > _PARAGRAPH or _has_sentence(other)
        return is_prose and not best.hint & (hints.ARTICLE | hints.BODY)
    if not other.score or other.tag != best.tag:
        return False
    names, best_names = _classes(other), _classes(best)
    if not best.hint & hints.TITLE and not _POSTS.isdisjoint(set(names) & set(best_names)):
        return True
    if is_discussion:
        return names == best_names or not set(names).isdisjoint(best_names)
    # Sections and posts come from one template. The plain `div`s of a layout do not.
    if names[:1] != best_names[:1] or (not names and other.tag == "div"):
        return _is_section(other) and not best.holds & (hints.ARTICLE | hints.BODY)
    # Some sites put further articles below the one that the page is named for.
    if best.hint & hints.TITLE and (best.holds & hints.BODY or best.tag == "article"):
        return False
    return bool(other.hint & hints.SECTION) or other.score > _PARAGRAPH or _has_sentence(other)


def _classes(block: PageBlock) -> list[str]:
    return (node.attr("class") or "").split() if type(node := block.nodes[0]) is Element else []


def _has_sentence(block: PageBlock) -> bool:
    return any(inner.prose and is_sentence(inner.text) for inner in block.walk())


def _is_section(block: PageBlock) -> bool:
    """Return whether a block is a heading of the second level with paragraphs below it."""
    tags = [child.tag for child in block.children]
    return tags[:2] == ["h2", "p"] and not block.links and _has_sentence(block)


def _lead(page: PageBlock, kept: list[PageBlock]) -> list[PageBlock]:
    """Return the title, if it is above the kept blocks, and the prose between them."""
    if not page.hint & hints.TITLE or any(block.hint & hints.TITLE for block in kept):
        return []
    around_kept = set[Node](kept[0].nodes[0].ancestors)
    lead, stack = list[PageBlock](), [page]
    while stack and (block := stack.pop()) is not kept[0]:
        if block.hint & hints.TITLE and block.tag in HEADINGS:
            lead = [block]
        elif block.hint & hints.TITLE or block.nodes[0] in around_kept:
            stack += block.children[::-1]
        elif lead and block.weight == 1 and _leads(block):
            lead.append(block)
    return lead


def _leads(block: PageBlock) -> bool:
    if block.score > _PARAGRAPH or block.holds & hints.CODE:
        return True
    return any(
        inner.tag == "p" and inner.prose and is_sentence(inner.text) for inner in block.walk()
    )
