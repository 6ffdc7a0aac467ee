"""The metadata, checks and outcomes that steps report, for the UI and the command line to show."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dataprep_assets.errors import one_line
from dataprep_assets.storage.location import Location

ADVICE = "what to do"
"""The label of the advice in the metadata of a failure."""
FOR_TRAINERS = "for the trainer"
"""The label of the settings to give a trainer."""

Row = Mapping[str, str | int | float]

_AMOUNT = re.compile(r"\?|[\d,.]+(%|[kMGTP]?B| of [\d,]+)?")


@dataclass(frozen=True)
class Preview:
    """Text from a user's data. Code that shows it must keep it from being read as markup."""

    text: str


@dataclass(frozen=True)
class Marked:
    """Text from a user's data, in parts that each say whether they are highlighted."""

    parts: Sequence[tuple[str, bool]]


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

    shares: Mapping[str, float]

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
