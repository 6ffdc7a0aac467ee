"""The rule `where`, which keeps the documents for which a dataset's SQL conditions are true."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.mixture.parts import Part, Totals
from dataprep_assets.mixture.rules.base import (
    FileDocuments,
    Rule,
    RuleInputs,
    Verdicts,
    judge_files,
)
from dataprep_assets.mixture.rules.conditions import WHERE, WHERE_NULL, Clause, Conditions
from dataprep_assets.mixture.rules.stored_columns import StoredColumns, stored_columns
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.report.wording import counted


class WhereRule(Rule):
    setting = "where"

    def __init__(
        self, dataset: str, settings: DatasetSettings, members: Sequence[tuple[str, str]]
    ) -> None:
        """Set up the rule, given each source with each of its corpora."""
        self.labels = {WHERE: "where is false", WHERE_NULL: "where is null, as for a missing field"}
        self.clauses = [
            Clause(
                f"datasets.{dataset}.{name}",
                condition,
                sources,
                _later(members, sources),
                settings.sample_columns,
            )
            for name, condition, sources in settings.conditions()
        ]
        self._sources_of = Counter(corpus for _, corpus in members)

    def cause_of(self, reason: str) -> str:
        return "where" if reason == WHERE else "where, which is null if a record lacks the field"

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        stored = stored_columns(inputs)
        conditions = inputs.space.pool.submit(partial(Conditions, self.clauses, stored)).result()
        judges = {
            number: _ConditionJudge(conditions, own, self._sources_of[own.file.corpus] > 1)
            for number, own in enumerate(stored)
        }
        given = {name for clause in self.clauses for name in clause.part_columns}
        parts, _ = judge_files(parts, inputs, judges, given)
        _require_documents(inputs.settings, totals := Totals.of(parts))
        for corpus, name in conditions.hidden_fields:
            hidden = f'in where, {name} is a signal of {corpus}, and not its records\' "{name}"'
            inputs.report.warnings.append(hidden)
        for name in inputs.settings.sources:
            read = sum((file.counts.size for file in inputs.files if file.source == name), Size())
            if nulls := totals.size(WHERE_NULL, name).documents:
                inputs.report.warnings.append(
                    f"where is null for {nulls:,} of {counted(read.documents, 'document')} of "
                    f"{name}, as it is for a missing field. They are left out"
                )
        return parts


def _later(members: Sequence[tuple[str, str]], sources: Sequence[str]) -> list[tuple[str, str]]:
    """Return the other members that have a corpus of these sources, and that come after them."""
    return [
        (later, corpus)
        for at, (source, corpus) in enumerate(members)
        for later, its_corpus in (members[at + 1 :] if source in sources else ())
        if its_corpus == corpus and later not in sources
    ]


@dataclass(frozen=True)
class _ConditionJudge:
    conditions: Conditions
    stored: StoredColumns
    is_shared: bool
    """Whether other sources have the corpus. A loss then counts in the document's own source."""

    def checked(self) -> "_ConditionJudge":
        return replace(self, stored=self.stored.checked())

    def __call__(self, documents: FileDocuments) -> Verdicts:
        dropped = self.conditions.verdicts(self.stored, documents)
        return Verdicts(dropped, overruled=dropped[WHERE] if self.is_shared else None)


def _require_documents(settings: DatasetSettings, totals: Totals) -> None:
    usable, false, null = (totals.size(reason).documents for reason in (None, WHERE, WHERE_NULL))
    if false + null and not usable:
        raise RefusedError(
            f"no document is left, since where is false for {false:,} and null for {null:,}."
        )
    for name in settings.sources:
        known = totals.size(None, name) + totals.size(WHERE, name)
        if totals.size(WHERE_NULL, name).documents and not known.documents:
            raise RefusedError(
                f"where is null for every document of {name}, as it is if they lack a field. Put "
                "where under the sources that have the field, or give it a default with coalesce."
            )
