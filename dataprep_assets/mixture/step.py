"""The asset `<dataset>/mixture`, which chooses the dataset's documents."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice
from typing import Any

from msgspec import UNSET

from dataprep_assets.clean.repeated.steps import removed_passages, trimming_notes
from dataprep_assets.clean.rewrite.rewriter import CORRECTIONS
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.engine.cache.keys import NamedValues, settings_digest
from dataprep_assets.engine.model.aliases import aliases_of
from dataprep_assets.engine.model.kind import ANY_DROPS, Kind
from dataprep_assets.engine.model.step import Plan, RunContext, Step, Task, receipts_of
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.errors import RefusedError, SettingsError
from dataprep_assets.mixture.accounts import Counts, Mixture, SourceFile, distinct_files
from dataprep_assets.mixture.display import mixture_metadata, mixture_outcome
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.rules.after import (
    AfterRule,
    Earlier,
    UsedDocuments,
    require_cleaned_alike,
)
from dataprep_assets.mixture.rules.base import RuleInputs
from dataprep_assets.mixture.rules.cleaning import CleaningRule
from dataprep_assets.mixture.rules.conditions import WHERE_REASONS, Clause
from dataprep_assets.mixture.rules.dedup.rule import DedupRule
from dataprep_assets.mixture.rules.drop_tables import DropTableRule
from dataprep_assets.mixture.rules.length import LengthRule
from dataprep_assets.mixture.rules.percentiles import PercentileRule
from dataprep_assets.mixture.rules.repeat import RepeatRule
from dataprep_assets.mixture.rules.repositories import RepositoryRule
from dataprep_assets.mixture.rules.split import SplitRule
from dataprep_assets.mixture.rules.where import WhereRule
from dataprep_assets.mixture.selection import MixtureResult, select
from dataprep_assets.mixture.sides import FOR_TRAINING, FOR_VALIDATION, SplitFiles
from dataprep_assets.mixture.verdicts import own_outcomes, read_outcomes
from dataprep_assets.project.datasets import SAMPLE_NOUNS, DatasetSettings
from dataprep_assets.report.metadata import Metadata, Outcome
from dataprep_assets.report.wording import counted
from dataprep_assets.score.step import score_summaries
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.takedown.steps import Takedowns, quotable
from dataprep_assets.tokens.source_step import FileContents, SourceStep
from dataprep_assets.tokens.step import Tokens


class MixtureStep(FanInStep):
    kind = Kind(
        "mixture",
        version=3,
        description="The documents that the dataset takes from each source, chosen from the token "
        "files' tables. Changing it tokenizes nothing again.",
        upstream=(
            "tokens",
            "validated",
            "messages",
            "fields",
            "signals",
            "scores",
            "bands",
            "split_keys",
            ANY_DROPS,
            "mixture",
        ),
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
        self.members = [(name, step.entry) for name, some in sources.items() for step in some]
        """Each source with each of its corpora. Sources with a `where` may share a corpus."""
        self.corpora = {step.entry: step for step in corpora}
        drops = {
            step.kind.name: step.kind.drops for step in (*corpora, *filters) if step.kind.drops
        }
        takedowns = drops.pop(Takedowns.kind.name, None)
        self.listed = {kind: declared for kind, declared in drops.items() if declared.listed_in}
        """The kinds whose drops are listed. Each list's suffix in the cache is its kind's name."""
        cleaned = {step.entry: step.cleaning for step in corpora if step.cleaning}
        where = WhereRule(entry, config, self.members) if any(config.conditions()) else None
        repeats = [
            Clause(
                f"datasets.{entry}.{name}",
                sql,
                some,
                computed=[*config.dedup_columns, *config.sample_columns],
            )
            for name, sql, some in config.repeats()
        ]
        clauses = [*(where.clauses if where else ()), *repeats]
        ranking = [clause for clause in clauses if clause.condition.percentiles]
        repositories = {step.entry: step.repository for step in corpora if step.repository}
        # Text cannot hold markers, so that format has the files one by one.
        joined = {} if config.format == "documents" else repositories
        self._max_tokens = {corpus: own.max_tokens for corpus, own in joined.items()}
        # Sources that share a corpus divide it first, so that no list has a document twice.
        is_shared = len(self.members) > len(self.corpora)
        rules = [
            # This comes first, since the card quotes documents that have other reasons.
            DropTableRule(Takedowns.kind.name, takedowns) if takedowns else None,
            SplitRule(bool(repositories)) if config.validation else None,
            CleaningRule(cleaned) if cleaned else None,
            *(DropTableRule(kind, own) for kind, own in drops.items() if kind not in self.listed),
            PercentileRule(ranking) if ranking else None,
            where if is_shared else None,
            *(DropTableRule(kind, declared) for kind, declared in self.listed.items()),
            None if is_shared else where,
            LengthRule(config.seq_len) if config.holds_samples else None,
            AfterRule(self.earlier_names, self._earlier) if config.after else None,
            DedupRule(config.near, config.dedup == "prompt") if config.dedup != "none" else None,
            RepeatRule(repeats) if repeats else None,
            RepositoryRule(self._max_tokens) if joined else None,
        ]
        self._rules = [rule for rule in rules if rule]
        self.drop_labels = {
            why: label for rule in self._rules for why, label in rule.labels.items()
        }
        """Every reason for which a rule may drop a document, with its label."""
        self.drop_settings = {why: rule.setting for rule in self._rules for why in rule.labels}
        """What users call the setting behind each of those reasons."""

    @property
    def sharing_notes(self) -> list[str]:
        counts = Counter(corpus for _, corpus in self.members)
        return [
            f"the accounts count {corpus} once for each of its {count} sources"
            for corpus, count in counts.items()
            if count > 1
        ]

    @property
    def earlier_names(self) -> list[str]:
        mixtures = [step.entry for step in self.upstream if isinstance(step, MixtureStep)]
        return [*mixtures, *self._earlier_builds]

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        config, source_of = self.config, {corpus: source for source, corpus in self.members}
        return {
            **config.model_dump(include={"sources"}, exclude_defaults=True),
            "corpora": source_of if len(source_of) == len(self.members) else self.members,
            "keep": config.keep and config.keep.model_dump(exclude_defaults=True),
            "max_epochs": float(config.max_epochs),
            "validation": float(config.validation),
            "where": config.where,
            **({"repeat": config.repeat} if config.repeat else {}),
            "dedup": "near" if config.near else config.dedup,
            "seed": config.seed,
            "segment_tokens": config.segment_tokens,
            **{name: value for rule in self._rules for name, value in rule.named_values().items()},
        }

    def cache_key(self, task: Task, digest: str) -> str:
        if not self.config.selects and not self._max_tokens:
            # The seed has no say in a mixture that takes every document.
            digest = settings_digest(self.kind.name, {**task.settings, "seed": None})
        return super().cache_key(task, digest)

    def prepare(self) -> None:
        first, *others = self.corpora.values()
        for other in others:
            if difference := first.difference_from(other):
                raise SettingsError(
                    f"datasets.{self.entry}.sources: {first.entry} and {other.entry} have "
                    f"different {difference}. Give both the same."
                )

    def defect(self, task: Task) -> str | None:
        if task.cache.lacks_an_output():
            return "its list of documents is missing"
        return self._unknown_field(task)

    def _corpus_tasks(self, task: Task) -> Iterator[tuple[Tokens, list[Task]]]:
        for step in (step for step in self.corpora.values() if isinstance(step, Tokens)):
            yield step, [source for source in task.inputs if source.step is step and source.current]

    def _unknown_field(self, task: Task) -> str | None:
        problems = (step.unknown_field(tasks) for step, tasks in self._corpus_tasks(task))
        return next(filter(None, problems), None)

    def make(self, task: Task, run: RunContext) -> MixtureResult:
        if problem := self._unknown_field(task):
            raise RefusedError(problem)
        files, tokens, side_tables = [], [], []
        lengths = {name: Counter[int]() for name in self.config.sources}
        sources, sizes = _token_tasks(task), Counter(corpus for _, corpus in self.members)
        counts = Counter(source.step.entry for source in sources)
        names = [n for n, corpus in self.members for _ in range(counts[corpus] // sizes[corpus])]
        for name, source, receipt in zip(names, sources, receipts_of(sources), strict=True):
            step = self.corpora[source.step.entry]
            contents = step.contents(receipt)
            lengths[name].update(contents.lengths)
            files.append(self._source_file(name, source, contents, receipt.rejected))
            tokens.append(step.token_file(source, contents.tokens, contents.documents))
            side_tables.append(step.side_table(source))
        if self.config.holds_samples and not any(file.counts.documents for file in files):
            _refuse_other_kinds(self.entry, files)
        space = Workspace(run.pool, run.scratch / self.name)
        advance = run.begin(self.name, sum(file.counts.documents for file in files), "doc")
        inputs = RuleInputs(task, self.config, files, tokens, space, side_tables=side_tables)
        inputs.report.warnings += _other_kinds_notes(files) if self.config.holds_samples else []
        for corpus, passages in removed_passages(task.inputs).items():
            inputs.report.passages[corpus] = quotable(passages, task.inputs)
        inputs.report.scores = score_summaries(task.inputs)
        try:
            selection = select(self._rules, inputs, advance)
        finally:
            space.scratch.remove_tree()
        for corpus, note in trimming_notes(task.inputs).items():
            before = selection.report.rewriting.get(corpus)
            selection.report.rewriting[corpus] = f"{before} {note}" if before else note
        return MixtureResult(selection, {name: dict(counts) for name, counts in lengths.items()})

    def _source_file(
        self, source: str, task: Task, contents: FileContents, rejected: int
    ) -> SourceFile:
        corpus, rewriter = task.step.entry, None
        step = self.corpora[corpus]
        values = dict(step.rule.transform.named_values()) if step.rule.transform else {}
        if repeated := step.cleaning and step.cleaning.settings.repeated:
            values["clean.repeated"] = repeated.model_dump()
        if chosen := {name: value for name, value in values.items() if name != CORRECTIONS}:
            rewriter = fingerprint(chosen)[:16]
        has_pages = task.file and task.file.format.extractor
        sizes = contents.empty, contents.documents, contents.tokens
        return SourceFile(
            source,
            corpus,
            task.partition or "",
            contents.digest,
            Counts(contents.records, rejected, *sizes, contents.further_rows or UNSET),
            skipped=dict(contents.skipped) or UNSET,
            bundle=task.is_bundle or UNSET,
            rewriter=rewriter or UNSET,
            repository_tokens=self._max_tokens.get(corpus, UNSET),
            pages_hash=task.inputs[0].data_version if has_pages else UNSET,
        )

    def _earlier(self, inputs: RuleInputs) -> list[Earlier]:
        """Return what the datasets and builds that this one comes after took and held out."""
        task, own = inputs.task, list(zip(inputs.files, inputs.tokens, strict=True))
        mixtures = [(mix, mix.step) for mix in task.inputs if isinstance(mix.step, MixtureStep)]
        origins = {
            (source.step.entry, source.partition): _origin(source, source.step)
            for mixture in (task, *(mix for mix, _ in mixtures))
            for source in mixture.inputs
            if isinstance(source.step, SourceStep)
        }
        earlier = [
            step._as_earlier(mix).with_variants(own, lambda file: origins[file.corpus, file.key])
            for mix, step in mixtures
        ]
        aliases = aliases_of(self.layout).token_files
        pairs = zip(inputs.files, _token_tasks(task), strict=True)
        replaced = {
            file.digest: aliases.get(source.cache.key, file.digest) for file, source in pairs
        }
        # Another extractor, or another version of it, gives the same pages other texts.
        pages = {file.pages_hash: replaced[file.digest] for file in inputs.files if file.pages_hash}

        def same_input(file: SourceFile) -> Hashable:
            # What `repeated` removes from a file depends on the others, and so do its tokens.
            cleaning = self.corpora[file.corpus].cleaning if file.corpus in self.corpora else None
            if cleaning and cleaning.settings.repeated:
                return file.corpus, file.key, file.counts.records
            if file.pages_hash in pages:
                return pages[file.pages_hash]
            return replaced.get(file.digest, file.digest)

        for name, open_build in self._earlier_builds.items():
            require_cleaned_alike(name, build := open_build(), inputs.files)
            earlier.append(build.with_variants(own, same_input))
        return earlier

    def _as_earlier(self, task: Task) -> Earlier:
        """Return what a current task of this step took and held out."""
        tokens = _token_tasks(task)

        def taken(mixture: Mixture, side: SplitFiles) -> UsedDocuments:
            files = {
                number: self.corpora[file.corpus].token_file(
                    tokens[number], file.counts.tokens, file.counts.documents
                )
                for number, file in enumerate(mixture.files)
                if file.selected.documents
            }
            return UsedDocuments(Extents.open(task.cache.file(side.extents)), files, mixture.files)

        selection = task.result(MixtureResult).selection
        held_out = taken(selection.validation, FOR_VALIDATION) if selection.validation else None
        return Earlier(taken(selection.training, FOR_TRAINING), held_out)

    def outcomes(self, task: Task, of: Sequence[Task]) -> Iterator[Any]:
        """Yield, for each of some token files, what became of each of its documents.

        Each is an Arrow table, or None if the dataset takes every document.
        """
        files = task.result(MixtureResult).selection.training.files
        ends = accumulate(file.counts.documents for file in files)
        places = defaultdict[tuple[str, str], list[range]](list)
        for file, end in zip(files, ends, strict=True):
            places[file.corpus, file.key].append(range(end - file.counts.documents, end))
        wanted = [places[source.step.entry, source.partition or ""] for source in of]
        if FOR_TRAINING.verdicts in task.cache.suffixes:
            ranges = chain.from_iterable(wanted)
            outcomes = read_outcomes(task.cache.checked(FOR_TRAINING.verdicts), ranges)
            yield from (
                own_outcomes(list(islice(outcomes, len(own))), WHERE_REASONS) for own in wanted
            )
        else:
            yield from [None] * len(wanted)

    def warnings(self, plan: Plan) -> list[str]:
        results = (task.result(MixtureResult) for task in plan.current if self._rules)
        return [note for result in results for note in result.selection.report.warnings]

    def metadata(self, task: Task) -> Metadata:
        return mixture_metadata(task.result(MixtureResult), self.config)

    def outcome(self, plan: Plan) -> Outcome:
        return mixture_outcome(plan.tasks[0].result(MixtureResult), self.config)


def _refuse_other_kinds(dataset: str, files: Sequence[SourceFile]) -> None:
    """Raise if the sources of an empty dataset have records for another format."""
    skipped = sum((Counter(file.skipped or {}) for file in files), Counter[str]())
    for format, noun in SAMPLE_NOUNS.items():
        if skipped[noun]:
            raise RefusedError(
                f"its sources have {counted(skipped[noun], noun)}, and nothing for its format. "
                f"Under datasets.{dataset}, write: format: {format}"
            )


def _other_kinds_notes(files: Sequence[SourceFile]) -> Iterator[str]:
    takers = {noun: f", which format: {format} takes" for format, noun in SAMPLE_NOUNS.items()}
    skipped = sum((Counter(file.skipped or {}) for file in distinct_files(files)), Counter[str]())
    for noun, count in sorted(skipped.items()):
        yield f"it leaves out {counted(count, noun)}{takers.get(noun, '')}"


def _token_tasks(task: Task) -> list[Task]:
    return [source for source in task.inputs if isinstance(source.step, SourceStep)]


def _origin(task: Task, step: SourceStep) -> Hashable:
    """Return what decides the text at each line of a task's input, before any cleaning."""
    container = task.file.format.container if task.file else None
    return task.inputs[0].data_version, container, step.rule.choices
