"""`<dataset>/mixture`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

from dataprep_assets.clean.step import Leaks
from dataprep_assets.engine.fan_in import FanIn
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import RunContext, State, Task, receipts_of
from dataprep_assets.mixture.accounts import CONTAMINATED, DUPLICATE, Counts, Size, SourceFile
from dataprep_assets.mixture.budget import unit_of
from dataprep_assets.mixture.selection import Selection, select
from dataprep_assets.mixture.tables import Candidate
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.report.metadata import Metadata, Shares, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.step import Tokens, length_histogram

_OUTPUTS = ("extents", "held_out", "leaks")


@dataclass(frozen=True)
class Mixed:
    selection: Selection
    lengths: dict[str, dict[int, int]]
    """For each source, its documents by length."""


class Mix(FanIn):
    kind = "mixture"
    description = (
        "The documents that the dataset takes from each source, chosen from the token files' "
        "tables. Changing it tokenizes nothing again."
    )

    def __init__(
        self,
        entry: str,
        settings: DatasetSettings,
        sources: Mapping[str, Sequence[Tokens]],
        leaks: Sequence[Leaks],
        layout: Layout,
    ) -> None:
        corpora = [step for some in sources.values() for step in some]
        super().__init__(entry, [*corpora, *leaks], layout.shelf(self.kind))
        self.settings = settings
        self.source_of = {step.entry: name for name, some in sources.items() for step in some}
        self.corpora = {step.entry: step for step in corpora}

    def settings_version(self) -> str:
        given = self.settings
        chosen = given.model_dump(
            include={"sources", "keep", "max_epochs", "validation", "dedup"}, exclude_defaults=True
        )
        return fingerprint(chosen, self.source_of, given.seed if given.selects else None)

    def files(self, work: str) -> list[Location]:
        """The extents for training and for validation, and the list of leaks."""
        return [self.shelf.file(work, suffix) for suffix in _OUTPUTS]

    def defect(self, item: Task) -> str | None:
        needed = set(
            compress(_OUTPUTS, [True, self.settings.validation, self.settings.decontaminate])
        )
        return None if needed <= item.marks.suffixes else "its list of documents is missing"

    def make(self, inputs: Sequence[Task], run: RunContext, work: str) -> Mixed:
        candidates = []
        lengths = {name: Counter[int]() for name in self.settings.sources}
        tokens = [item for item in inputs if isinstance(item.step, Tokens)]
        leaks = {
            (item.step.entry, item.partition): item.step.shelf.file(item.work, "leaks")
            for item in inputs
            if isinstance(item.step, Leaks)
        }
        for item, receipt in zip(tokens, receipts_of(tokens), strict=True):
            corpus, file = item.step.entry, receipt.result_as(TokenizedFile)
            source = self.source_of[corpus]
            lengths[source].update(file.lengths)
            counts = Counts(
                receipt.records, receipt.rejected, file.empty, file.documents, file.tokens
            )
            described = SourceFile(source, corpus, item.partition or "", file.digest, counts)
            stored = self.corpora[corpus].file(item, counts.size)
            candidates.append(Candidate(described, stored, leaks.get((corpus, item.partition))))
        documents = sum(one.file.counts.documents for one in candidates)
        task = partial(select, self.settings, candidates, *self.files(work))
        selection = run.pool.submit(task, run.begin(self.name, documents, "doc")).result()
        return Mixed(selection, {name: dict(counts) for name, counts in lengths.items()})

    def facts(self, item: Task) -> Metadata:
        mixed = item.receipt().result_as(Mixed)
        mixture = mixed.selection.training
        lengths = sum(map(Counter, mixed.lengths.values()), Counter[int]())
        table, chart = self._shown(mixed)
        facts: Metadata = {
            "documents": mixture.selected.documents,
            "tokens": mixture.selected.tokens,
            "rejects": mixture.read.rejected,
            "sources": table,
            "shares": chart,
            "document lengths": length_histogram(lengths),
        }
        facts |= {f"{reason} documents": count for reason, count in _removed(mixed).items()}
        if held_out := mixed.selection.validation:
            facts["validation documents"] = held_out.selected.documents
            facts["validation tokens"] = held_out.selected.tokens
        return facts

    def _shown(self, mixed: Mixed) -> tuple[Table, Shares]:
        sources = mixed.selection.training.sources
        sizes = {name: (one.available, one.selected) for name, one in sources.items()}
        return mix_table(sizes, unit_of(self.settings))

    def outcome(self, items: Sequence[Task]) -> str | None:
        plain = len(self.settings.sources) == 1 and not self.settings.selects
        if plain or items[0].state is not State.CURRENT:
            return None
        mixed = items[0].receipt().result_as(Mixed)
        text = mix_text(mixed.selection.training.selected, *self._shown(mixed))
        removed = [counted(count, f"{why} document") for why, count in _removed(mixed).items()]
        return text + (f"\n  after leaving out {' and '.join(removed)}" if removed else "")


def _removed(mixed: Mixed) -> dict[str, int]:
    each = [source.left_out for source in mixed.selection.training.sources.values()]
    reasons = [reason for reason in (CONTAMINATED, DUPLICATE) if reason in each[0]]
    return {reason: sum(one[reason].documents for one in each) for reason in reasons}


def mix_table(sources: Mapping[str, tuple[Size, Size]], unit: str) -> tuple[Table, Shares]:
    """From what each source has available, and what is selected from it."""
    total = sum(getattr(selected, unit) for _, selected in sources.values()) or 1
    shares = {name: getattr(selected, unit) / total for name, (_, selected) in sources.items()}
    other = "documents" if unit == "tokens" else "tokens"
    rows = [
        {
            "source": name,
            f"available {unit}": getattr(available, unit),
            f"selected {unit}": getattr(selected, unit),
            other: getattr(selected, other),
            "share": f"{shares[name]:.1%}",
            "epochs": round(getattr(selected, unit) / (getattr(available, unit) or 1), 3),
        }
        for name, (available, selected) in sources.items()
    ]
    return Table(rows), Shares(shares)


def mix_text(total: Size, table: Table, chart: Shares) -> str:
    rows = [{**row, "": bar} for row, bar in zip(table.rows, chart.bars(20), strict=True)]
    lines = "\n".join(f"  {line}" for line in Table(rows).text().splitlines())
    return (
        f"a mixture of {counted(total.documents, 'document')} and "
        f"{counted(total.tokens, 'token')}\n{lines}"
    )
