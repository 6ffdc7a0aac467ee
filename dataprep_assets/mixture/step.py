"""The asset `<dataset>/mixture`, which chooses the dataset's documents."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from msgspec import UNSET

from dataprep_assets.clean import thresholds
from dataprep_assets.clean.rewrite.rewriter import CORRECTIONS
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.corpus.documents.drops import DropTable
from dataprep_assets.dedup import exact, near
from dataprep_assets.dedup.bands_step import Bands, group_files
from dataprep_assets.dedup.near import GroupFile
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import ANY_DROPS, Kind
from dataprep_assets.engine.model.step import RunContext, Step
from dataprep_assets.engine.model.task import Plan, Task, receipts_of
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.engine.released_results import require_lines
from dataprep_assets.errors import DataprepError, RefusedError, SettingsError
from dataprep_assets.fields.step import field_files
from dataprep_assets.mixture import filtered
from dataprep_assets.mixture.accounts import SPLIT_REASONS, Counts, Mixture, SourceFile
from dataprep_assets.mixture.budget.allocation import unit_of
from dataprep_assets.mixture.budget.sides import FOR_TRAINING, FOR_VALIDATION, SplitFiles
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.left_out import reasons_in
from dataprep_assets.mixture.rules import near_duplicates, where
from dataprep_assets.mixture.rules.after import USED, Earlier, Taken, require_cleaned_alike
from dataprep_assets.mixture.selection import Criteria, Selection, select
from dataprep_assets.mixture.summary import (
    funnel_table,
    left_out_text,
    mix_bars,
    mix_table,
    narrowed,
    read_from,
    rewriting_notes,
    size_text,
)
from dataprep_assets.mixture.tables import TOO_LONG, Candidate
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.report.metadata import Metadata, Shares, Table, length_histogram
from dataprep_assets.report.outcome import Outcome
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.tokens.source_step import SourceStep
from dataprep_assets.tokens.step import Tokens
from dataprep_assets.tokens.token_file import TokenFile

_RULES_IN_SUMMARY = 5


@dataclass(frozen=True)
class MixtureResult:
    selection: Selection
    lengths: dict[str, dict[int, int]]
    """For each source, the number of documents by length, rounded down to a power of two."""
    rewriting: dict[str, str] = field(default_factory=dict)
    """For each corpus whose text is changed, a sentence on how much."""


class MixtureStep(FanInStep):
    kind = Kind(
        "mixture",
        version=1,
        description="The documents that the dataset takes from each source, chosen from the token "
        "files' tables. Changing it tokenizes nothing again.",
        upstream=("tokens", "validated", "fields", "signals", "bands", ANY_DROPS, "mixture"),
        outputs=(FOR_TRAINING.extents,),
    )

    def __init__(
        self,
        entry: str,
        config: DatasetSettings,
        sources: Mapping[str, Sequence[SourceStep]],
        filters: Sequence[Step],
        earlier: Sequence["MixtureStep"] = (),
        earlier_builds: Mapping[str, Callable[[], Earlier]] | None = None,
    ) -> None:
        """Set up the step. The last two are all that the dataset comes after, directly or not."""
        corpora = [step for some in sources.values() for step in some]
        super().__init__(entry, [*corpora, *filters, *earlier], corpora[0].layout)
        self.config, self._earlier_builds = config, earlier_builds or {}
        self.source_of = {step.entry: name for name, some in sources.items() for step in some}
        self.corpora = {step.entry: step for step in corpora}
        drops = {
            step.kind.name: step.kind.drops for step in (*corpora, *filters) if step.kind.drops
        }
        self.listed = {kind: declared for kind, declared in drops.items() if declared.listed_in}
        """The kinds whose drops are listed. Each list's suffix in the cache is its kind's name."""
        self._cleaned = {s.entry: s.cleaning.settings for s in corpora if s.cleaning}
        self.drop_labels = dict(thresholds.REASONS) if self._cleaned else {}
        """Every reason for which a rule may drop a document, with its label."""
        self.drop_labels |= {
            name: why for one in drops.values() for name, why in one.reasons.items()
        }
        self._rules = [
            where.Rule(f"datasets.{entry}.{name}", condition, covered)
            for name, condition, covered in config.conditions()
        ]
        if self._rules:
            self.drop_labels |= where.REASONS
        if config.holds_samples:
            self.drop_labels[TOO_LONG] = f"Longer than seq_len, {config.seq_len:,}"
        if config.after:
            self.drop_labels[USED] = f"Taken or held out by {' or '.join(self.earlier_names)}"
        if config.dedup != "none":
            self.drop_labels |= exact.REASONS | (near.REASONS if config.near else {})

    @property
    def earlier_names(self) -> list[str]:
        mixtures = [step.entry for step in self.upstream if isinstance(step, MixtureStep)]
        return [*mixtures, *self._earlier_builds]

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        config = self.config
        weights = [source.weight is not None for source in config.sources.values()]
        weighs_copies = config.dedup == "exact" and sum(weights) > 1
        return {
            **config.model_dump(include={"sources"}, exclude_defaults=True),
            "corpora": self.source_of,
            "keep": config.keep and config.keep.model_dump(exclude_defaults=True),
            "max_epochs": config.max_epochs,
            "validation": config.validation,
            "where": config.where,
            "after": self.earlier_names or None,
            "dedup": "near" if config.near else config.dedup,
            **{
                f"{corpus}.clean.{name}": value
                for corpus, settings in self._cleaned.items()
                for name, value in thresholds.named_thresholds(settings).items()
            },
            "seed": config.seed,
            "seq_len": config.seq_len if config.holds_samples else None,
            # The first release let a copy that was not used displace one that would have been.
            "_unused_copies_yield": weighs_copies or None,
            "_uses_seed": config.selects,
        }

    def prepare(self) -> None:
        first, *others = self.corpora.values()
        for other in others if self.config.holds_samples else ():
            if other.tokenizer().vocabulary.fingerprint != first.tokenizer().vocabulary.fingerprint:
                raise SettingsError(
                    f"datasets.{self.entry}.sources: {first.entry} and {other.entry} have "
                    "different tokenizers. Give both the same."
                )

    def defect(self, task: Task) -> str | None:
        needed = {*self.listed, *([FOR_VALIDATION.extents] if self.config.validation else [])}
        needed |= {filtered.SUFFIX} if self._cleaned else set()
        needed |= {near_duplicates.SUFFIX} if self.config.near else set()
        if not needed <= task.cache.suffixes:
            return "its list of documents is missing"
        return self._unknown_field(task)

    def _corpus_tasks(self, task: Task) -> Iterator[tuple[Tokens, list[Task]]]:
        for step in (step for step in self.corpora.values() if isinstance(step, Tokens)):
            yield step, [one for one in task.inputs if one.step is step and one.current]

    def _unknown_field(self, task: Task) -> str | None:
        problems = (step.unknown_field(tasks) for step, tasks in self._corpus_tasks(task))
        return next(filter(None, problems), None)

    def make(self, task: Task, run: RunContext) -> MixtureResult:
        if problem := self._unknown_field(task):
            raise RefusedError(problem)
        candidates = []
        lengths = {name: Counter[int]() for name in self.config.sources}
        tokens = [one for one in task.inputs if isinstance(one.step, SourceStep)]
        drops, fields = defaultdict(list), field_files(task.inputs)
        signals = signal_files(task.inputs)
        for one in task.inputs:
            if (kind := one.step.kind).drops:
                table = DropTable(one.cache, kind.outputs[0], kind.drops)
                drops[one.step.entry, one.partition].append((kind.name, table))
        for one, receipt in zip(tokens, receipts_of(tokens), strict=True):
            corpus, file = one.step.entry, self.corpora[one.step.entry].contents(receipt)
            source = self.source_of[corpus]
            lengths[source].update(file.lengths)
            counts = Counts(
                file.records,
                receipt.rejected,
                file.empty,
                file.documents,
                file.tokens,
                file.further_rows or UNSET,
            )
            described = SourceFile(source, corpus, one.partition or "", file.digest, counts)
            is_bundle = bool(one.file and one.file.members)
            described = replace(
                described, skipped=dict(file.skipped) or UNSET, bundle=is_bundle or UNSET
            )
            if transform := self.corpora[corpus].rule.transform:
                chosen = {k: v for k, v in transform.named_values().items() if k != CORRECTIONS}
                described = replace(described, rewriter=fingerprint(chosen)[:16])
            stored = self.corpora[corpus].token_file(one, file.tokens, file.documents)
            key = (corpus, one.partition)
            candidates.append(
                Candidate(described, stored, drops[key], fields.get(key), signals.get(key))
            )
        documents = sum(one.file.counts.documents for one in candidates)
        earlier = self._earlier(task, [(one.file, one.tokens) for one in candidates])
        criteria = Criteria(
            self.config, self.drop_labels, earlier, self._rules, _groups(task, tokens)
        )
        space = Workspace(run.pool, run.scratch / self.name)
        try:
            advance = run.begin(self.name, documents, "doc")
            selection = select(criteria, candidates, task.cache.file, space, advance)
        finally:
            space.scratch.remove_tree()
        by_length = {name: dict(counts) for name, counts in lengths.items()}
        return MixtureResult(selection, by_length, rewriting_notes(signals))

    def _earlier(self, task: Task, own: Sequence[tuple[SourceFile, TokenFile]]) -> list[Earlier]:
        """Return what the datasets and builds that this one comes after took and held out."""
        mixtures = [(one, one.step) for one in task.inputs if isinstance(one.step, MixtureStep)]
        inputs = (one for of in (task, *(mix for mix, _ in mixtures)) for one in of.inputs)
        origins = {
            (one.step.entry, one.partition): _origin(one, one.step)
            for one in inputs
            if isinstance(one.step, SourceStep)
        }
        found = [
            step._as_earlier(one).with_twins(own, lambda file: origins[file.corpus, file.key])
            for one, step in mixtures
        ]
        former: dict[str, str] = {}
        for step, tasks in self._corpus_tasks(task) if self._earlier_builds else ():
            former |= step.uncorrected_digests(tasks)
        for name, open_build in self._earlier_builds.items():
            require_cleaned_alike(name, build := open_build(), [file for file, _ in own])
            found.append(build.with_twins(own, lambda file: former.get(file.digest, file.digest)))
        return found

    def _as_earlier(self, task: Task) -> Earlier:
        """Return what a current task of this step took and held out."""
        tokens = [one for one in task.inputs if isinstance(one.step, SourceStep)]

        def taken(mixture: Mixture, side: SplitFiles) -> Taken:
            files = {
                number: self.corpora[file.corpus].token_file(
                    tokens[number], file.counts.tokens, file.counts.documents
                )
                for number, file in enumerate(mixture.files)
                if file.selected.documents
            }
            return Taken(Extents.open(task.cache.file(side.extents)), files, mixture.files)

        selection = task.result(MixtureResult).selection
        held_out = taken(selection.validation, FOR_VALIDATION) if selection.validation else None
        return Earlier(taken(selection.training, FOR_TRAINING), held_out)

    def left_out(self, task: Task, of: Sequence[Task]) -> Iterator[Sequence[str | None]]:
        """Yield, for each of some token files, why the training set lacks each of its documents."""
        files = task.result(MixtureResult).selection.training.files
        ends = accumulate(file.counts.documents for file in files)
        places = {
            (file.corpus, file.key): range(end - file.counts.documents, end)
            for file, end in zip(files, ends, strict=True)
        }
        wanted = [places[one.step.entry, one.partition or ""] for one in of]
        if FOR_TRAINING.left_out in task.cache.suffixes:
            yield from reasons_in(task.cache.checked(FOR_TRAINING.left_out), wanted)
        elif self.config.selects or self.drop_labels:
            raise DataprepError(
                f"{self.name} is from the first release, which kept no reason for each document. "
                f"Delete {task.cache.file('*').shown()}, and build again. No shard will change."
            )
        else:
            yield from ([None] * len(some) for some in wanted)

    def warnings(self, plan: Plan) -> list[str]:
        mixed = (task.result(MixtureResult) for task in plan.current if self._rules)
        return [*self._hidden_fields(plan)] + [
            f"where is null for {nulls:,} of {counted(source.read.documents, 'document')} of "
            f"{name}, as it is for a missing field. They are left out"
            for one in mixed
            for name, source in one.selection.training.sources.items()
            if (nulls := source.left_out[where.WHERE_NULL].documents)
        ]

    def _hidden_fields(self, plan: Plan) -> Iterator[str]:
        for task in plan.current if self._rules and self._cleaned else ():
            for corpus, name in task.result(MixtureResult).selection.hidden_fields:
                yield f'in where, {name} is a signal of {corpus}, and not its records\' "{name}"'

    def released_checksums(self, task: Task) -> dict[str, str]:
        removed = _removed(task.result(MixtureResult))
        for kind, declared in self.listed.items():
            require_lines(task.cache.file(kind), sum(removed[why] for why in declared.reasons))
        for side in (FOR_TRAINING, FOR_VALIDATION):
            if side.extents in task.cache.suffixes:
                Extents.open(task.cache.file(side.extents)).digest()
        return {}

    def metadata(self, task: Task) -> Metadata:
        mixed = task.result(MixtureResult)
        mixture = mixed.selection.training
        lengths = sum(map(Counter, mixed.lengths.values()), Counter[int]())
        table, chart = self._table_and_chart(mixed)
        shown: Metadata = {
            "documents": mixture.selected.documents,
            "tokens": mixture.selected.tokens,
            "rejects": mixture.read.rejected,
            "sources": table,
            "shares": chart,
            "document lengths": length_histogram(lengths),
        }
        shown |= {f"{reason} documents": count for reason, count in _removed(mixed).items()}
        shown |= {f"cleaning of {corpus}": one for corpus, one in _funnel_tables(mixed).items()}
        shown |= {f"rewriting of {corpus}": note for corpus, note in mixed.rewriting.items()}
        if clusters := mixed.selection.clusters:
            shown["largest clusters"] = ", ".join(f"{one.documents:,}" for one in clusters)
        if held_out := mixed.selection.validation:
            shown["validation documents"] = held_out.selected.documents
            shown["validation tokens"] = held_out.selected.tokens
        return shown

    def _table_and_chart(self, mixed: MixtureResult) -> tuple[Table, Shares]:
        sources = mixed.selection.training.sources
        sizes = {name: (one.available, one.selected) for name, one in sources.items()}
        return mix_table(sizes, unit_of(self.config))

    def outcome(self, plan: Plan) -> Outcome:
        mixed = plan.tasks[0].result(MixtureResult)
        mixture, details = mixed.selection.training, []
        if len(mixture.sources) > 1 or self.config.keep:
            details.append(mix_bars(*self._table_and_chart(mixed)))
        if left_out := left_out_text(mixture):
            details.append(f"Left out: {left_out}")
        for corpus, table in _funnel_tables(mixed, _RULES_IN_SUMMARY).items():
            lines = [narrowed(table).text(), *filter(None, [mixed.rewriting.get(corpus)])]
            details.append(f"Cleaning of {corpus}:\n" + textwrap.indent("\n".join(lines), "  "))
        return Outcome(f"a mixture of {size_text(mixture.selected)}", None, details)


def _groups(task: Task, tokens: Sequence[Task]) -> list[GroupFile]:
    """Open the groups of documents that share a band, if the dataset has near-dedup."""
    for bands in (one for one in task.inputs if isinstance(one.step, Bands)):
        files = [[(one.step.entry, one.partition) for one in of] for of in (bands.inputs, tokens)]
        assert files[0] == files[1], "Groups and tables must number the files alike."
        return group_files(bands)
    return []


def _funnel_tables(mixed: MixtureResult, most: int | None = None) -> dict[str, Table]:
    mixture, funnels = mixed.selection.training, mixed.selection.funnels
    return {
        name: funnel_table(one, read_from(mixture, name), most) for name, one in funnels.items()
    }


def _removed(mixed: MixtureResult) -> dict[str, int]:
    """Return how many documents the rules dropped, by reason."""
    each = [source.left_out for source in mixed.selection.training.sources.values()]
    reasons = [reason for reason in each[0] if reason not in SPLIT_REASONS]
    return {reason: sum(one[reason].documents for one in each) for reason in reasons}


def _origin(task: Task, step: SourceStep) -> Hashable:
    """Return what decides the text at each line of a task's input, before any cleaning."""
    container = task.file.format.container if task.file else None
    return task.inputs[0].data_version, container, step.rule.choices
