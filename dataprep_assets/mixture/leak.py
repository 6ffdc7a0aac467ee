"""A document that matches an evaluation item, as it is listed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evaluation:
    file: str
    line: int
    field: str
    text: str
    """Its start."""


@dataclass(frozen=True)
class Leak:
    line: int
    id: str | None
    match: str
    """The words that the two share."""
    item: Evaluation
    corpus: str = ""
    file: str = ""
    """Empty in the cache, where files with the same content share a list."""
