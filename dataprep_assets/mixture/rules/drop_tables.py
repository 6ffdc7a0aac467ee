"""The rule that obeys the drop tables of one kind of asset, such as decontamination's."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np

from dataprep_assets.corpus.documents.drops import drop_table, drops_at
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.mixture.parts import Part
from dataprep_assets.mixture.rules.base import (
    FileDocuments,
    Rule,
    RuleInputs,
    Verdicts,
    judge_files,
)
from dataprep_assets.storage.columns import ColumnFile
from dataprep_assets.storage.location import Location


class DropTableRule(Rule):
    def __init__(self, kind: str, declared: DropSpec) -> None:
        self.setting, self.labels = declared.setting or kind, declared.reasons
        self._kind, self._declared = kind, declared

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        tables = defaultdict[tuple[str, str], list[ColumnFile]](list)
        for task in inputs.task.inputs:
            if task.step.kind.name == self._kind:
                tables[task.step.entry, task.partition or ""].append(drop_table(task))
        judges = {
            number: _DropTableJudge(some, self._declared)
            for number, file in enumerate(inputs.files)
            if (some := tables.get((file.corpus, file.key)))
        }
        parts, _ = judge_files(parts, inputs, judges)
        if self._declared.listed_in:
            target = inputs.task.cache.file(self._kind)
            inputs.space.pool.submit(partial(_write_list, target, parts)).result()
        return parts


@dataclass(frozen=True)
class _DropTableJudge:
    tables: Sequence[ColumnFile]
    declared: DropSpec

    def checked(self) -> "_DropTableJudge":
        return replace(self, tables=[table.checked() for table in self.tables])

    def __call__(self, documents: FileDocuments) -> Verdicts:
        lines, reasons, file = documents.lines, list(self.declared.reasons), documents.file
        dropped = {reason: np.zeros(len(lines), np.bool_) for reason in reasons}
        usable, listed = documents.usable.copy(), []
        each = (drops_at(table, lines, reasons) for table in self.tables)
        for line, reason, details in heapq.merge(*each, key=lambda drop: drop[0]):
            # A conversation may be several documents.
            rows = slice(*lines.searchsorted([line, line + 1]))
            count = int(usable[rows].sum())
            dropped[reason][rows] |= usable[rows]
            usable[rows] = False
            if self.declared.listed_in:
                name, shown_line = file.place_of(line, details.get("id", ""))
                row = {"line": shown_line, **details, "corpus": file.corpus, "file": name}
                row |= {"reason": reason} if len(reasons) > 1 else {}
                listed += [msgspec.json.encode(row) + b"\n"] * count
        return Verdicts(dropped, listed=b"".join(listed))


def _write_list(file: Location, parts: Sequence[Part]) -> None:
    with file.create() as stream:
        stream.writelines(part["listed"].tobytes() for part in parts)
