"""The drop table: the one way in which a rule leaves a document out of a dataset.

A table belongs to one input file. It is JSONL, with a row for each dropped document that holds
its `line`, the `reason`, and any further fields that the rule wants to show.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.line_blocks import ByteRange, LineBlock, block_of, ranges_for

_BLOCK_BYTES = 1 << 16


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
    only: ByteRange | None = None

    def split(self, lines: Sequence[range]) -> list["DropTable"]:
        """Return a view for each range of lines, which reads only the rows near these."""
        file = self.entry.checked(self.suffix)

        def blocks() -> Iterator[LineBlock]:
            with file.open() as stream:
                while rows := stream.readlines(_BLOCK_BYTES):
                    dropped = [msgspec.json.decode(row)["line"] for row in rows]
                    yield block_of(sum(map(len, rows)), dropped)

        return [replace(self, only=one) for one in ranges_for(file.location, blocks(), lines)]

    def rows(self) -> Iterator[dict[str, Any]]:
        reasons = list(self.declared.reasons)
        with (self.only or self.entry.checked(self.suffix)).open() as lines:
            for row in map(msgspec.json.decode, lines):
                # The tables that the first release cached do not spell out their one reason.
                if row.setdefault("reason", reasons[0]) not in reasons:
                    raise RefusedError(f'"{row["reason"]}" is not among the reasons {reasons}.')
                yield row
