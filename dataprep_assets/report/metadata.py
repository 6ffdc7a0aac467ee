"""The metadata, checks and outcomes that steps report, for the UI and the command line to show."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dataprep_assets.errors import one_line
from dataprep_assets.report.escapes import legible
from dataprep_assets.storage.location import Location

ADVICE = "what to do"
"""The label of the advice in the metadata of a failure."""
FOR_TRAINERS = "for the trainer"
"""The label of the settings to give a trainer."""

Row = Mapping[str, str | int | float]

_AMOUNT = re.compile(r"\?|[\d,.]+(%|[kMGTP]?B| of [\d,]+)?")
_PREVIEW_WIDTH = 40
"""The UI does not wrap a block of text. This many columns fit in a window of 1,280 px."""


@dataclass(frozen=True)
class Preview:
    """Text from a user's data. Code that shows it must keep it from being read as markup."""

    text: str
    is_code: bool = False
    """Whether users copy it, so that its lines must stay whole."""

    def shown(self) -> str:
        return self.text if self.is_code else "\n".join(_wrapped_lines(self.text))


@dataclass(frozen=True)
class Marked:
    """Text from a user's data, in parts that each say whether they are highlighted."""

    parts: Sequence[tuple[str, bool]]

    def lines(self) -> list[tuple[str, bool]]:
        return [(line, marked) for text, marked in self.parts for line in _wrapped_lines(text)]


def _wrapped_lines(text: str) -> list[str]:
    lines = legible(text).removesuffix("\n").split("\n")
    pieces = (textwrap.wrap(line, _PREVIEW_WIDTH, tabsize=4) or [""] for line in lines)
    return [piece for own in pieces for piece in own]


@dataclass(frozen=True)
class Link:
    """A page to open in a browser, by its path in the output folder."""

    path: str


@dataclass(frozen=True)
class Gallery:
    """Small JPEGs in base 64, each with a caption from a user's data."""

    pictures: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Histogram:
    unit: str
    counts: Mapping[str, int]


def length_histogram(lengths: Mapping[int, int]) -> Histogram:
    """Return a histogram of lengths in tokens, given their counts by power of two."""
    powers = range(min(lengths, default=2).bit_length() - 1, max(lengths, default=0).bit_length())
    counts = {f"{1 << p:,} to {(2 << p) - 1:,}": lengths.get(1 << p, 0) for p in powers}
    return Histogram("tokens", counts)


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]

    def with_columns(self, *names: str) -> "Table":
        """Return those of these columns that the table has, in this order."""
        return Table([{name: row[name] for name in names if name in row} for row in self.rows])

    def text(self) -> str:
        """Render the table as plain text, with words aligned left and amounts aligned right."""
        columns = []
        for name in self.rows[0]:
            cells = [
                f"{c:,}" if isinstance(c := row[name], int) else one_line(str(c))
                for row in self.rows
            ]
            width = max(map(len, [name, *cells]))
            align = str.rjust if all(map(_AMOUNT.fullmatch, cells)) else str.ljust
            columns.append([align(cell, width) for cell in [name, *cells]])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


@dataclass(frozen=True)
class Shares:
    """Parts of a whole, for a bar chart."""

    unit: str
    shares: Mapping[str, float]

    @classmethod
    def of(cls, unit: str, amounts: Mapping[str, int]) -> "Shares":
        total = sum(amounts.values()) or 1
        return cls(unit, {name: amount / total for name, amount in amounts.items()})

    @property
    def label(self) -> str:
        return f"share of {self.unit}"

    def bars(self, width: int) -> list[str]:
        return ["█" * math.ceil(share * width) for share in self.shares.values()]


Metadata = dict[
    str,
    int | float | str | Location | Preview | Marked | Histogram | Table | Shares | Gallery | Link,
]


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    summary: str
    metadata: Metadata = field(default_factory=dict)
    only_warns: bool = False
    """Whether a failure is only a warning, which at most needs another build."""


@dataclass(frozen=True)
class Outcome:
    """One asset's part of a build's summary.

    The outcomes of an entry's assets make one paragraph, headed by the last one's `what`.
    """

    what: str
    """What the user gets, in a few words."""
    where: Location | None = None
    details: Sequence[str] = ()
    """Further lines or tables, such as what was left out."""
    for_trainers: str = ""
