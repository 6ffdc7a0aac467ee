"""What steps say about their work, for the UI and the command line to show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Preview:
    """Users' text. Whoever shows it must keep it from being read as markup."""

    text: str


@dataclass(frozen=True)
class Marked:
    """Users' text in parts, some of which stand out."""

    parts: Sequence[tuple[str, bool]]


@dataclass(frozen=True)
class Histogram:
    unit: str
    counts: Mapping[str, int]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Mapping[str, str | int | float]]


Facts = dict[str, int | float | str | Location | Preview | Marked | Histogram | Table]


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    summary: str
    facts: Facts = field(default_factory=dict)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
