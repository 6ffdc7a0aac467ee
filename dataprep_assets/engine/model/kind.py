"""Declares a kind of asset. The cache's layout, receipts and `gc` derive from the declaration."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

KINDS: dict[str, "Kind"] = {}
"""Every kind that has been declared, by name, whether or not a project uses it."""

ANY_DROPS = "any kind that drops documents"


def _reason_only(row: Mapping[str, Any]) -> Mapping[str, str]:
    return {"reason": row["reason"]} if "reason" in row else {}


@dataclass(frozen=True)
class DropSpec:
    """Says that a kind's first output is a drop table, which every dataset of the corpus obeys."""

    reasons: Mapping[str, str]
    """Each reason's name in the table and the accounts, with its label for people."""
    listed_in: str | None = None
    """The file in which each build lists the table's rows, if it does."""
    columns: Callable[[Mapping[str, Any]], Mapping[str, str]] = _reason_only
    """Returns what the UI and the data card show of a row."""
    setting: str | None = None
    """What users call the rule, if that is not the kind's name."""
    step: str | None = None
    """The step of `clean` that it is, if any, which tables name in place of the kind."""


@dataclass(frozen=True)
class Kind:
    name: str
    """The last part of the asset's key, and the name of its folder in the cache."""
    version: int
    """Part of every cache key. Raise it when a fix changes the kind's results."""
    description: str
    upstream: tuple[str, ...] = ()
    """The names of the kinds that it may be built from."""
    outputs: tuple[str, ...] = ()
    """The suffixes of the cache files that every result has."""
    checks: Mapping[str, str] = field(default_factory=dict)
    """The description of each of its checks, by name."""
    drops: DropSpec | None = None
    published: tuple[str, ...] = ()
    """Regular expressions for the paths that it writes in the output folder, outside the cache."""

    def __post_init__(self) -> None:
        if KINDS.setdefault(self.name, self) is not self:
            raise ValueError(f'There is already a kind named "{self.name}".')

    def may_follow(self, other: "Kind") -> bool:
        return other.name in self.upstream or bool(other.drops and ANY_DROPS in self.upstream)
