"""Measures a page's blocks: how much text each has, and how much of that reads as prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from turbohtml import Element, Node, Text

from dataprep_assets.corpus.pages.content import hints
from dataprep_assets.corpus.pages.content.hints import hint_of
from dataprep_assets.corpus.pages.grids import holds_data
from dataprep_assets.corpus.pages.tree import BLOCK_TAGS, HEADINGS, PREFORMATTED, ancestors_of

RUN = "#run"
"""The tag of the text that stands between the blocks of a container."""
TEXT_TAGS = (
    HEADINGS | PREFORMATTED | {RUN, "p", "blockquote", "figure", "ul", "ol", "li", "dl", "dd"}
)
"""The blocks that a text is made of, as opposed to those that a page's layout is made of."""
_LABEL = 35
"""Labels, dates and names have about this size, so only what is beyond it counts fully as prose."""
_SENTENCE_END = re.compile(r"[.!?:;。！？：؟।…][\s\"'”’“»«)\]」）]*$")
_BREADCRUMB = re.compile(" [>»›] ")
_SEPARATORS = " \t\n\xa0|·•,/-–—"
_INLINE_HINTS = hints.BOILERPLATE | hints.DOUBTFUL | hints.CAPTION
_SHORTCUT_DEPTH = 24
"""A shortcut reads all of a block's text, which must not happen at hundreds of levels."""
_NEVER_LABELS = HEADINGS | PREFORMATTED
_SELDOM_CONTENT = hints.BOILERPLATE | hints.NOTICE | hints.HIDDEN


@dataclass(slots=True, eq=False)
class PageBlock:
    """A paragraph, or a container of other blocks.

    Sizes are in bytes of UTF-8, by which a sentence is about as long in Chinese as in English.
    """

    tag: str
    nodes: list[Node]
    """The block's element, or the nodes of a run."""
    hint: int = 0
    children: list["PageBlock"] = field(default_factory=list)
    text: str = ""
    """The text of a paragraph, of a table of data or of a block of code."""
    size: int = 0
    links: int = 0
    """The size of the paragraphs that are little more than links."""
    prose: float = 0
    holds: int = 0
    """The hints of the block, and of the wanted blocks in it that have some prose."""
    score: float = 0
    """The prose, with that of each block in it multiplied by its weight."""
    weight: float = 1
    """How much the block counts for its container. Below 1, it is taken for boilerplate."""

    def add(self, child: "PageBlock") -> None:
        if child.size:
            self.children.append(child)
            self.size += child.size
            self.links += child.links
            self.prose += child.prose

    def walk(self) -> Iterator["PageBlock"]:
        """Yield the block and all blocks in it, in the page's order."""
        stack = [self]
        while stack:
            yield (block := stack.pop())
            stack += block.children[::-1]

    def has(self, selector: str) -> bool:
        return any(type(node) is Element and node.select_one(selector) for node in self.nodes)


def measure(body: Element, title: Element | None, is_article: bool) -> PageBlock:
    return _Measurer(body, title, is_article).container(body, "body", False)


def is_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-8:]))


class _Measurer:
    def __init__(self, body: Element, title: Element | None, is_article: bool) -> None:
        self._containers = ancestors_of(body.iter_elements(BLOCK_TAGS)) | {body}
        self._around_title = ancestors_of([title]) | {title} if title else set()
        self._page_size, self._is_article = len(body.text), is_article
        self._depth = 0
        self._prose_size = sum([len(paragraph.text) for paragraph in body.iter_elements("p")])
        self._seldom_content = _SELDOM_CONTENT | (hints.COMMENTS | hints.ASIDE if is_article else 0)

    def container(self, element: Element, tag: str, is_in_link: bool) -> PageBlock:
        block = PageBlock(tag, [element], hint_of(element, tag))
        if element in self._around_title:
            block.hint |= hints.TITLE
        suspect = self._seldom_content | hints.DOUBTFUL
        if tag in PREFORMATTED or (tag == "table" and holds_data(element)):
            self._paragraph(block, element.remove("[hidden]").text, is_in_link, True)
        elif block.hint & suspect and self._is_plain_boilerplate(block, element):
            block.size = 1
        elif tag == "ul" and self._depth <= _SHORTCUT_DEPTH and (size := _size_of_menu(element)):
            block.size = block.links = size
        else:
            self._depth += 1
            self._fill(block, element, is_in_link or (tag == "a" and bool(element.attr("href"))))
            self._depth -= 1
        return block

    def _is_plain_boilerplate(self, block: PageBlock, element: Element) -> bool:
        """Return whether a block need not be measured. Menus hold most of a page's elements."""
        if block.hint & hints.TITLE or block.tag == "body" or self._depth > _SHORTCUT_DEPTH:
            return False
        if element.select_one("pre, main") or block.hint & hints.NOTE:
            return False
        size = len(element.text)
        if not block.hint & self._seldom_content:
            return size < self._prose_size / 5 and len(_collapsed(element.text)) < 200
        if size < self._prose_size / 5:
            return True
        is_menu = block.tag in ("nav", "ul") or size < self._page_size / 10
        return is_menu and not element.select_one("p, br")

    def _fill(self, block: PageBlock, element: Element, is_in_link: bool) -> None:
        run = list[Node]()
        for node in element:
            if type(node) is not Element:
                if type(node) is Text and (run or not node.data.isspace()):
                    run.append(node)
                continue
            is_container = node in self._containers
            if (tag := node.tag) not in BLOCK_TAGS and not is_container:
                run.append(node)
                continue
            if run:
                self._add_run(block, run, is_in_link)
                run = []
            if is_container:
                block.add(self.container(node, tag, is_in_link))
            elif text := node.text.strip():
                child = PageBlock(tag, [node], hint_of(node, tag))
                if tag in HEADINGS and node in self._around_title:
                    child.hint |= hints.TITLE
                has_markup = len(node) > 1 or type(node[0]) is Element
                self._paragraph(child, text, is_in_link, has_markup)
                block.add(child)
        if run:
            self._add_run(block, run, is_in_link)

    def _add_run(self, block: PageBlock, nodes: list[Node], is_in_link: bool) -> None:
        if text := "".join([node.text for node in nodes]).strip():
            self._paragraph(child := PageBlock(RUN, nodes), text, is_in_link, True)
            block.add(child)

    def _paragraph(self, block: PageBlock, text: str, is_in_link: bool, has_markup: bool) -> None:
        block.text = text = _collapsed(text)
        block.size = size = _size(text)
        links = _link_sizes(block) if has_markup and block.tag not in PREFORMATTED else ()
        linked = size if is_in_link else min(size, sum(links))
        if has_markup and size < 400 and block.tag not in _NEVER_LABELS:
            block.hint |= _hint_of_inline(block)
        if linked and self._is_link(block, size - linked, len(links)):
            block.links = size
        elif linked < 0.6 * size:
            block.prose = max(size - linked - _LABEL, size / 10)
        else:
            block.prose = (size - linked) / 10

    def _is_link(self, block: PageBlock, unlinked: int, links: int) -> bool:
        """Return whether a paragraph is only there for its links."""
        if links > 1 and block.tag != "p" and len(_BREADCRUMB.findall(block.text)) == links:
            return not is_sentence(block.text) and block.tag != "table"
        if unlinked > block.size * (0.3 if self._is_article else 0.1) + 3 * links:
            return False
        if (unlinked > 4 and is_sentence(block.text)) or "://" in block.text:
            return False
        if block.tag == "table":
            return not block.has("th, caption, p")
        if block.tag == "p" and not self._is_article:
            # A manual's paragraph may be one reference, or several. A menu has no commas.
            return (
                links > 1 and not is_sentence(block.text) and not re.search("[,、，]", block.text)
            )
        return block.tag not in ("dt", "dd") or self._is_article


def _size_of_menu(items: Element) -> int:
    """Return the size of a list that has nothing but short links, or 0 for any other list."""
    linked = "".join([link.text for link in items.iter_elements("a") if link.attr("href")]).split()
    text = "".join(items.text.split())
    if len(text) != sum(map(len, linked)) or "://" in text or items.select_one("p, [hidden]"):
        return 0
    return _size(text)


def _link_sizes(block: PageBlock) -> list[int]:
    """Return the sizes of a paragraph's links. A heading's link to an anchor does not count."""
    return [
        _size(_collapsed(link.text))
        for node in block.nodes
        if type(node) is Element
        for link in node.iter_elements("a", True)
        if (href := link.attr("href")) and not (block.tag in HEADINGS and "#" in href)
    ]


def _hint_of_inline(block: PageBlock) -> int:
    """Return the hints of a paragraph's inline elements, if it has no words outside them."""
    hint = 0
    for node in block.nodes if block.tag == RUN else block.nodes[0]:
        if type(node) is Text:
            if node.data.strip(_SEPARATORS):
                return 0
        elif type(node) is Element and node.text.strip():
            if node.tag == "code" or not (named := hint_of(node, node.tag) & _INLINE_HINTS):
                return 0
            hint |= named
    return hint


def _collapsed(text: str) -> str:
    return " ".join(text.split()) if "\n" in text or "  " in text else text.strip()


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
