"""The rule `repeat`, which gives each document its number of copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.mixture.copies import COPIES
from dataprep_assets.mixture.parts import Part, Totals
from dataprep_assets.mixture.rules.base import (
    FileDocuments,
    Rule,
    RuleInputs,
    Verdicts,
    judge_files,
)
from dataprep_assets.mixture.rules.conditions import Clause, Conditions
from dataprep_assets.mixture.rules.stored_columns import StoredColumns, stored_columns

NO_COPIES = "repeat"
MAX_COPIES = 1000
_FRACTION_SALT = np.uint64(0x2545F4914F6CDD1D)


class RepeatRule(Rule):
    setting = "repeat"

    def __init__(self, clauses: Sequence[Clause]) -> None:
        self.labels, self._clauses = {NO_COPIES: "repeat gives no copy"}, clauses

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        stored = stored_columns(inputs)
        conditions = inputs.space.pool.submit(partial(Conditions, self._clauses, stored)).result()
        judges = {
            number: _RepeatJudge(conditions, clause, columns, inputs.settings.seed)
            for clause in self._clauses
            for number, columns in enumerate(stored)
            if clause.reads(columns.file)
        }
        given = {"ranks", *(name for clause in self._clauses for name in clause.part_columns)}
        given |= {"repository"} & parts[0].columns.keys()
        parts, notes = judge_files(parts, inputs, judges, given)
        for _, bad in notes:
            if bad:
                raise RefusedError(bad.message(inputs))
        totals = Totals.of(parts)
        if totals.size(NO_COPIES).documents and not totals.size(None).documents:
            raise RefusedError("no document is left, since repeat gives none a copy.")
        return parts


@dataclass(frozen=True)
class _BadValue:
    setting: str
    document: DocumentRow
    value: float

    def message(self, inputs: RuleInputs) -> str:
        file, tokens = inputs.files[self.document.file], inputs.tokens[self.document.file]
        rows = tokens.rows(self.document.row, self.document.row + 1)
        name, line = file.place_of(int(rows.table["line"][0]), tokens.record_ids(rows)[0])
        if np.isnan(self.value):
            value, cure = "null", "Give a CASE an ELSE, or a field a default with coalesce."
        else:
            value, cure = f"{self.value:,.6g}", "Bound it with least and greatest."
        return (
            f"{file.corpus}/{file_name(name)}:{line}: {self.setting} is {value}, and must be from "
            f"0 to {MAX_COPIES:,}. {cure}"
        )


@dataclass(frozen=True)
class _RepeatJudge:
    conditions: Conditions
    clause: Clause
    stored: StoredColumns
    seed: int

    def checked(self) -> "_RepeatJudge":
        return replace(self, stored=self.stored.checked())

    def __call__(self, documents: FileDocuments) -> Verdicts:
        values = self.conditions.numbers(self.clause, self.stored, documents)
        values = np.where(documents.usable, values, 1)
        if len(bad := np.flatnonzero(~((values >= 0) & (values <= MAX_COPIES)))):
            document = replace(documents.first, row=documents.first.row + int(bad[0]))
            return Verdicts({}, note=_BadValue(self.clause.setting, document, values[bad[0]]))
        # A document's chance of one more copy is the fraction, by a hash of its text and the seed.
        hashes = documents.given["ranks"]
        if (repositories := documents.given.get("repository")) is not None:
            # The files of a repository draw together, so that they stay in one document.
            seeded = splitmix64(repositories + np.uint64(self.seed))
            hashes = np.where(repositories == 0, hashes, seeded)
        draws = (splitmix64(hashes + _FRACTION_SALT) >> np.uint64(11)) / 2**53
        copies = np.floor(values) + (draws < values % 1)
        return Verdicts({NO_COPIES: copies == 0}, columns={COPIES: copies})
