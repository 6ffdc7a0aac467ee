"""Tells tables of data from tables that lay out a page, and finds the columns of their cells."""

from collections.abc import Iterator

from turbohtml import Element

_MAX_SPANNED_COLUMNS = 64
"""Spans count only this far into a row, so that a small page cannot give a huge text."""
_LONG_CELL = 400


def rows_of(table: Element) -> list[Element]:
    """Return a table's own rows in the order in which they are shown."""
    groups = _children(table, "thead") + _children(table, "tbody") + _children(table, "tfoot")
    return [row for group in groups for row in _children(group, "tr")]


def _children(parent: Element, *tags: str) -> list[Element]:
    return [child for child in parent if type(child) is Element and child.tag in tags]


def holds_data(table: Element) -> bool:
    """Return whether a table's rows are records, which read best as one line each."""
    if (header := table.select_one("th + th")) and header.closest("table") == table:
        return True
    rows = [_children(row, "td", "th") for row in rows_of(table)]
    if sum(len(row) > 1 and row[0].tag == "th" for row in rows) > 1:
        return True
    if not any(sum(bool(cell.text.strip()) for cell in row) > 1 for row in rows):
        return any(len(row) > 2 for row in rows) and not table.select_one("table, p, div, br")
    if table.attr("role") in ("presentation", "none") or table.select_one("table, h1, h2, form"):
        return False
    return not any(
        len(cell.text) > _LONG_CELL and len(cell.select("p, br, div, li")) > 2
        for row in rows
        for cell in row
    )


def grid(table: Element) -> Iterator[list[Element | None]]:
    """Yield each row's cells, with None in each place that another cell spans."""
    covered_until = dict[int, int]()
    for number, row in enumerate(rows_of(table)):
        if row.previous_sibling is None:
            covered_until.clear()
        places = list[Element | None]()
        for cell in _children(row, "td", "th"):
            while covered_until.get(len(places), 0) > number:
                places.append(None)
            first = len(places)
            end = min(first + _span(cell, "colspan"), _MAX_SPANNED_COLUMNS)
            places += [cell, *[None] * (end - first - 1)]
            covered_until |= dict.fromkeys(range(first, end), number + _span(cell, "rowspan"))
        while covered_until.get(len(places), 0) > number:
            places.append(None)
        yield places


def _span(cell: Element, attribute: str) -> int:
    value = (cell.attr(attribute) or "").strip()
    return max(1, int(value)) if value.isdecimal() and len(value) < 6 else 1
