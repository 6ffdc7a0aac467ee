"""Converts the metadata that steps report into Dagster's metadata values."""

import re
from typing import Any

import dagster as dg

from dataprep_assets.report.metadata import (
    Gallery,
    Histogram,
    Link,
    Marked,
    Metadata,
    Preview,
    Shares,
    Table,
)
from dataprep_assets.storage.location import Location

_BAR_WIDTH = 16


def metadata(values: Metadata, cards: str = "") -> dict[str, dg.MetadataValue[Any]]:
    """Convert the values. `cards` is the address at which `dataprep ui` serves linked pages."""
    return {label: _value(value, cards) for label, value in values.items()}


def _value(value: object, cards: str) -> dg.MetadataValue[Any]:
    match value:
        case bool():
            return dg.MetadataValue.bool(value)
        case int():
            return dg.MetadataValue.int(value)
        case float():
            return dg.MetadataValue.float(value)
        case Location():
            return dg.MetadataValue.path(printable(value.url))
        case Link():
            return dg.MetadataValue.url(f"{cards}/{value.path}")
        case Preview():
            return dg.MetadataValue.md(fenced(value.shown()))
        case Marked():
            # The text is shown as a diff, because the UI colours added lines green.
            lines = (f"{'+' if marked else ' '} {line}" for line, marked in value.lines())
            return dg.MetadataValue.md(fenced("\n".join(lines), "diff"))
        case Gallery():
            parts = (
                f"![](data:image/jpeg;base64,{jpeg})\n\n{fenced(caption)}"
                for jpeg, caption in value.pictures
            )
            return dg.MetadataValue.md("\n\n".join(parts))
        case Histogram():
            return dg.MetadataValue.md(fenced(_bars(value)))
        case Shares():
            bars = zip(value.shares.items(), value.bars(_BAR_WIDTH), strict=True)
            chart = [
                {"source": name, "share": f"{part:.1%}", "": bar} for (name, part), bar in bars
            ]
            return dg.MetadataValue.md(fenced(Table(chart).text()))
        case Table():
            rows = [
                {
                    key: printable(cell) if isinstance(cell, str) else cell
                    for key, cell in row.items()
                }
                for row in value.rows
            ]
            return dg.MetadataValue.table([dg.TableRecord(row) for row in rows])
    return dg.MetadataValue.text(printable(str(value)))


def printable(text: str) -> str:
    """Escape what databases refuse: NUL, and the surrogates for a file name's stray bytes."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def fenced(text: str, language: str = "text") -> str:
    """Return the text in a Markdown code block that nothing in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _bars(histogram: Histogram) -> str:
    largest = max(histogram.counts.values(), default=0) or 1
    width = max(map(len, [histogram.unit, *histogram.counts]))
    rows = (
        f"{label:>{width}}  {'█' * -(-count * _BAR_WIDTH // largest)} {count:,}"
        for label, count in histogram.counts.items()
    )
    return "\n".join([f"{histogram.unit:>{width}}", *rows])
