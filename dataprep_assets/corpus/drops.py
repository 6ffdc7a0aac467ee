"""The drop table: the one way in which a rule leaves a document out of a dataset.

A table belongs to one input file. It is JSONL, with a row for each dropped document that holds
its `line`, the `reason`, and any further fields that the rule wants to show.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from dataprep_assets.engine.cache import CacheEntry
from dataprep_assets.engine.kind import DropSpec
from dataprep_assets.errors import RefusedError


@dataclass(frozen=True)
class Drop:
    """A row of the table. A rule with more to say about a document adds fields in a subclass."""

    line: int
    reason: str


@dataclass(frozen=True)
class DropTable:
    entry: CacheEntry
    suffix: str
    declared: DropSpec

    def rows(self) -> Iterator[dict[str, Any]]:
        reasons = list(self.declared.reasons)
        with self.entry.checked(self.suffix).open() as lines:
            for row in map(msgspec.json.decode, lines):
                # The tables that the first release cached do not spell out their one reason.
                if row.setdefault("reason", reasons[0]) not in reasons:
                    raise RefusedError(f'"{row["reason"]}" is not among the reasons {reasons}.')
                yield row
