"""Renders elements as plain text. It judges nothing: each visible character comes out once."""

import re
from collections.abc import Iterable, Sequence

from turbohtml import Element, Node, Text

from dataprep_assets.corpus.pages import grids
from dataprep_assets.corpus.pages.render import inline
from dataprep_assets.corpus.pages.tree import (
    BLOCK_TAGS,
    HEADINGS,
    LISTS,
    PREFORMATTED,
    ancestors_of,
)

_PARAGRAPHS = HEADINGS | LISTS | PREFORMATTED | {"p", "blockquote", "dl", "figure", "hr", "table"}
"""A blank line stands around these blocks. Others only start a new line, as in a browser."""
_STRIKES = frozenset(("del", "s", "strike"))
_ENCLOSED = frozenset(("sup", "sub", "rt", "q"))
_MARKED = BLOCK_TAGS | _STRIKES | _ENCLOSED | {"br", "img", "input", "textarea"}
_MAX_INDENT = 40
_INTEGER = re.compile(r"\s*(-?[0-9]{1,9})")
# The parser gives no NUL, so these can stand for what is settled only at the end of a line.
_STRIKE, _UNSTRIKE = "\0(", "\0)"
_STRUCK = re.compile(r"\0\((\s*+)([^\0]*)\0\)")
_BETWEEN_STRUCK = re.compile(r"\0\)(\s*+)\0\(")


def render(nodes: Sequence[Node]) -> str:
    marked = [inner for node in nodes if type(node) is Element for inner in _marked_in(node)]
    writer = _Writer(ancestors_of(marked))
    writer.write(nodes)
    return "\n".join(writer.finish())


def _marked_in(root: Element) -> list[Element]:
    """Return the elements that need more than their text."""
    code = [element for element in root.iter_elements("code", True) if "\n" in element.text]
    return [*root.iter_elements(_MARKED, True), *root.select(r"[xml\:space]"), *code]


class _Writer:
    def __init__(
        self, structured: set[Element], is_in_cell: bool = False, is_struck: bool = False
    ) -> None:
        self._structured = structured
        """The elements that must be walked. Of any other, the parser gives the text in one call."""
        self._lines = list[str]()
        self._pieces = list[str]()
        """The text of the line that is being written."""
        self._indent = ""
        self._marked_indent = ""
        """The indent of the next line, if that starts a list's item."""
        self._needs_blank_line = False
        self._is_in_cell, self._is_struck = is_in_cell, is_struck
        self._is_verbatim = self._is_in_list = False

    def finish(self) -> list[str]:
        self._end_line()
        return self._lines

    def _write_inside(self, element: Element) -> None:
        if element in self._structured:
            self.write(element)
        else:
            self._add(element.text)

    def write(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if type(node) is Text:
                if self._pieces or self._is_verbatim or node.data.strip(" \t\n"):
                    self._add(node.data)
            elif type(node) is Element:
                if (tag := node.tag) in BLOCK_TAGS:
                    self._block(node, tag)
                elif (
                    node in self._structured
                    or tag in _MARKED
                    or tag == "code"
                    or node.attr("xml:space")
                ):
                    self._inline(node, tag)
                else:
                    self._add(node.text)

    def _add(self, text: str) -> None:
        self._pieces.append(f"{_STRIKE}{text}{_UNSTRIKE}" if self._is_struck else text)

    def _inline(self, element: Element, tag: str) -> None:
        if tag == "br":
            self._line_break()
        elif tag in _ENCLOSED:
            self._enclosed(element)
        elif tag in _STRIKES:
            was_struck, self._is_struck = self._is_struck, True
            self._write_inside(element)
            self._is_struck = was_struck
        elif tag == "img":
            self._add(inline.picture(element, self._is_in_cell))
        elif tag == "input":
            if element.attr("type") == "checkbox" and element.closest("li, td"):
                self._add("[x] " if element.checked else "[ ] ")
        elif not self._is_verbatim and _is_code_block(element, tag, self._is_in_cell):
            self._verbatim(element)
        else:
            self._write_inside(element)

    def _enclosed(self, element: Element) -> None:
        """Write an element whose text gets marks around it, unless it spans several lines."""
        pieces, start = self._pieces, len(self._pieces)
        self._write_inside(element)
        whole = "".join(pieces[start:])
        if pieces is not self._pieces or not (text := whole.strip()):
            return
        if element.tag == "rt":
            marked = f"({text})"
        elif element.tag == "q":
            marked = f"“{text}”"
        else:
            marked = inline.script(element, text)
        pieces[start:] = [whole.replace(text, marked, 1)]

    def _line_break(self) -> None:
        if self._is_verbatim:
            self._pieces.append("\n")
        elif not self._end_line():
            self._needs_blank_line = True

    def _block(self, element: Element, tag: str) -> None:
        self._separate(tag)
        if self._is_verbatim:
            self._write_inside(element)
        elif tag in PREFORMATTED or _keeps_spaces(element):
            self._verbatim(element)
        elif tag in LISTS:
            self._list(element)
        elif tag == "table" and grids.holds_data(element):
            self._table(element)
        elif tag == "blockquote":
            self._indented(element, "> ", "> ")
        else:
            self._write_inside(element)
        self._separate(tag)

    def _separate(self, tag: str) -> None:
        if not self._is_verbatim:
            self._end_line()
            self._needs_blank_line |= tag in _PARAGRAPHS and not self._is_in_list
        elif self._pieces and not self._pieces[-1].endswith("\n"):
            self._pieces.append("\n")

    def _end_line(self) -> bool:
        """End the line that is being written, and return whether it has any text."""
        if not self._pieces:
            return False
        # Unlike a string, bytes split only at the spaces that a browser collapses.
        text = b" ".join(self._take().encode().split()).decode()
        # No-break spaces do not collapse, so they can indent code.
        if not (text := text.replace("\xa0", " ").rstrip()):
            return False
        self._emit((self._marked_indent or self._indent) + text)
        return True

    def _take(self) -> str:
        text, self._pieces = "".join(self._pieces).replace("\xad", ""), []
        if "\0" in text:
            text = _STRUCK.sub(_struck, _BETWEEN_STRUCK.sub(r"\1", text))
            return text.replace(_STRIKE, "~~").replace(_UNSTRIKE, "~~")
        return text

    def _emit(self, line: str) -> None:
        if self._needs_blank_line and self._lines:
            self._lines.append("")
        self._lines.append(line)
        self._marked_indent, self._needs_blank_line = "", False

    def _verbatim(self, element: Element) -> None:
        """Write code with its own indentation, and none for a list or a quotation around it."""
        self._end_line()
        self._is_verbatim = True
        self._write_inside(element)
        self._is_verbatim = False
        text = self._take().replace("\xa0", " ").rstrip()
        text = text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]
        if not text:
            self._needs_blank_line = True
        elif self._marked_indent and "\n" not in text:
            self._emit(self._marked_indent + text)
        else:
            if self._marked_indent.strip("> "):
                self._emit(self._marked_indent.rstrip())
            self._emit(text)

    def _list(self, element: Element) -> None:
        was_in_list, self._is_in_list = self._is_in_list, True
        step = -1 if element.attr("reversed") is not None else 1
        items = [child for child in element if type(child) is Element and child.tag == "li"]
        number = _integer(element, "start", len(items) if step < 0 else 1)
        for child in element:
            if type(child) is Element and child.tag == "li":
                number = _integer(child, "value", number)
                style = child.attr("type") or element.attr("type") or ""
                is_numbered = element.tag == "ol" and style != "none"
                marker = f"{inline.list_number(number, style)}. " if is_numbered else "- "
                self._indented(child, marker, " " * len(marker))
                number += step
            elif type(child) is Element and child.tag in LISTS:
                self._indented([child], "  ", "  ")
            else:
                self.write([child])
        self._end_line()
        self._is_in_list = was_in_list

    def _indented(self, nodes: Iterable[Node], first: str, later: str) -> None:
        """Write nodes with a prefix for their first line, and one for their later lines."""
        self._end_line()
        outer, outer_marked, count = self._indent, self._marked_indent, len(self._lines)
        self._marked_indent = (outer_marked or outer)[:_MAX_INDENT] + first
        self._indent = outer[:_MAX_INDENT] + later
        self.write(nodes)
        self._end_line()
        self._indent = outer
        self._marked_indent = outer_marked if len(self._lines) == count else ""

    def _table(self, table: Element) -> None:
        self.write(child for child in table if type(child) is Element and child.tag == "caption")
        # A bar between cells could not be told from a bar in one, such as a shell's pipe.
        separator = "\t" if "|" in table.text else " | "
        for row in grids.grid(table):
            cells = [self._cell(cell) if cell else "" for cell in row]
            if any("\n" in cell for cell in cells):
                for cell in filter(None, cells):
                    self._emit(cell)
                self._needs_blank_line = True
            elif any(cells):
                self._emit((self._marked_indent or self._indent) + separator.join(cells).strip(" "))

    def _cell(self, cell: Element) -> str:
        """Return a cell's text: on one line, unless it holds code or another table."""
        if cell not in self._structured and not self._is_struck:
            return " ".join(cell.text.replace("\xad", "").split())
        writer = _Writer(self._structured, is_in_cell=True, is_struck=self._is_struck)
        writer._write_inside(cell)
        lines = writer.finish()
        if any("\n" in line for line in lines) or (len(lines) > 1 and cell.select_one("table")):
            return "\n".join(lines)
        return " ".join(filter(None, map(str.strip, lines)))


def _struck(match: re.Match[str]) -> str:
    text = match[2].rstrip()
    return f"{match[1]}~~{text}~~{match[2][len(text) :]}" if text else match[1]


def _keeps_spaces(element: Element) -> bool:
    """Return whether a style keeps the white space of a block that holds only lines of text."""
    return element.attr("xml:space") == "preserve" and not element.select_one("p, ul, ol, table")


def _is_code_block(element: Element, tag: str, is_in_cell: bool) -> bool:
    """Return whether an inline element holds lines of code, which a style sheet shows as such."""
    if tag not in ("code", "textarea") and element.attr("xml:space") != "preserve":
        return False
    # A command often fills a cell, and its line ends there are only where the source was wrapped.
    least_line_ends = 3 if is_in_cell else 1
    if element.text.strip().count("\n") < least_line_ends or element.select_one("br"):
        return False
    return not inline.neighbour(element, -1, True) and not inline.neighbour(element, 1, True)


def _integer(element: Element, attribute: str, default: int) -> int:
    match = _INTEGER.match(element.attr(attribute) or "")
    return int(match[1]) if match else default
