"""The asset `<dataset>/shards`, which writes a build of the dataset and publishes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.maintain.verification import verify_tasks
from dataprep_assets.engine.model.aliases import aliases_of
from dataprep_assets.engine.model.damage import Findings
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plan, Plans, RunContext, State, Step, Task, no_display
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.engine.plan.publishing import FINISHED, STARTED, clear_markers, is_marked
from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.mixture.selection import MixtureResult
from dataprep_assets.mixture.sides import FOR_TRAINING, FOR_VALIDATION
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.project.datasets import BUILD_ID, ROW_SETTINGS
from dataprep_assets.report.metadata import FOR_TRAINERS, Check, Metadata, Outcome, Preview
from dataprep_assets.shards.builder import (
    build_id,
    describe,
    draft_build,
    require_records,
)
from dataprep_assets.shards.builds.build import (
    BUILD_FILE,
    CARD,
    DESCRIPTION,
    EXTENTS,
    FILES,
    INFO,
    TOKENIZER_FOLDER,
    VALIDATION_FOLDER,
    VERDICTS,
    Build,
    DatasetInfo,
    published_builds,
    require_replaceable,
)
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.builds.segments import (
    SEGMENTS_FOLDER,
    SHARD_NAMES,
    manifest_among_segments,
    missing_name,
)
from dataprep_assets.shards.describe.card_samples import FirstRecord, first_records
from dataprep_assets.shards.describe.notes import (
    MEGATRON_ROWS,
    format_notes,
    has_megatron_rows,
    kept_text,
    old_builds_notes,
)
from dataprep_assets.shards.describe.summary import (
    build_checks,
    build_metadata,
    build_outcome,
    record_metadata,
)
from dataprep_assets.shards.garbage import find_removed, retention
from dataprep_assets.shards.inputs import BuildInputs
from dataprep_assets.shards.inspect.earlier import after_notes
from dataprep_assets.shards.inspect.overlap import Overlap, overlap_notes
from dataprep_assets.shards.inspect.provenance import note_sources, open_tracer
from dataprep_assets.shards.inspect.verify import (
    known_defect,
    remember_faults,
    verify,
)
from dataprep_assets.shards.pack.recipe import Draft, pad_id
from dataprep_assets.shards.reusing import REUSED, StoredShards
from dataprep_assets.shards.segment_builder import joined_build, segments_of
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_SETTINGS = {"seq_len", "sequences_per_shard", "format", "seed", "packing", "last_sequence"}


@dataclass(frozen=True)
class _Published:
    build: str
    validation: str | None
    written_segments: list[str] = field(default_factory=list)
    """The segments of the training build that no earlier build had left."""
    first: FirstRecord | None = None


class Shards(FanInStep):
    kind = PublishingKind(
        "shards",
        version=1,
        description="Token sequences or whole documents, shuffled across all files and sources, in "
        "shards. manifest.jsonl names the current build; earlier builds stay for their trainers.",
        upstream=("mixture", "text", "trimmed"),
        checks={
            "token_accounts": "Every record and every token is used, or counted under a reason.",
            "shard_integrity": "Every shard is there, with its size. Run on its own, this check "
            "also reads every shard back, as `dataprep verify` does. Damage that either has found "
            "fails the check until it is mended.",
        },
        find_removed=find_removed,
        published=(
            rf"datasets/\w+/(validation/)?(manifest\.jsonl|{BUILD_ID}/.*)",
            rf"datasets/\w+/(validation/)?{SEGMENTS_FOLDER}/{BUILD_ID}(/.*|\.jsonl)",
            # `dataprep tokenize` puts its builds at the top of the output folder.
            rf"({SEGMENTS_FOLDER}/)?{BUILD_ID}/({BUILD_FILE})|{SEGMENTS_FOLDER}/{BUILD_ID}\.jsonl",
        ),
        retention=retention,
    )

    def __init__(
        self,
        mix: MixtureStep,
        tokenizer: Callable[[], Tokenizer],
        tokenizer_name: Callable[[], str],
        folder: Location,
        overlaps: Sequence[Overlap],
        texts: Sequence[Step],
        named: Callable[[], Sequence[Location]],
    ) -> None:
        """Set up the step.

        `texts` has the stored texts that `format: documents` reads, and `named` gives the places in
        the output that the project file names.
        """
        super().__init__(mix.entry, [mix, *texts], mix.layout)
        self.folder, self._validation, self._mix = folder, folder / VALIDATION_FOLDER, mix
        self._markers = self.layout.markers(self.entry, self.kind.name)
        self._tokenizer, self._tokenizer_name = tokenizer, tokenizer_name
        self._overlaps, self._named, self.keep_builds = overlaps, named, mix.config.keep_builds

    @property
    def holds_tokens(self) -> bool:
        return self._mix.config.holds_tokens

    def prepare(self) -> None:
        self.settings([])

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        # These settings decide whether the step runs. `build_id` decides whether it writes shards.
        config, vocabulary = self._mix.config, self._tokenizer().vocabulary
        pad_id(config, vocabulary)  # This raises if padding has no token.
        return {
            **config.model_dump(include=_SETTINGS),
            # These have no effect on whole documents.
            **(dict.fromkeys(ROW_SETTINGS) if config.holds_whole_documents else {}),
            "fields": list(config.fields.items()) or None,
            "pad_token": vocabulary.pad,
            "tokenizer.name": self._tokenizer_name(),
            "corpora": {name: step.shard_settings() for name, step in self._mix.corpora.items()},
        }

    def plan(self, plans: Plans) -> Plan:
        (task,) = (plan := super().plan(plans)).tasks
        if task.state in (State.STALE, State.WAITING) and has_megatron_rows(self.folder):
            reason = "; ".join(filter(None, [MEGATRON_ROWS, task.reason]))
            return replace(plan, tasks=[structs.replace(task, reason=reason)])
        return plan

    def _builds(self, task: Task) -> list[Build]:
        """Return the training build, followed by the validation build if there is one."""
        return self._builds_in(task.result(_Published))

    def _builds_in(self, published: _Published) -> list[Build]:
        held_out = [Build(self._validation / published.validation)] if published.validation else []
        return [Build(self.folder / published.build), *held_out]

    def defect(self, task: Task) -> str | None:
        builds = self._builds(task)
        lists = [str(drops.listed_in) for drops in self._mix.listed.values()]
        checksums = task.cache.receipt().published
        for build in builds:
            with_spans = self._mix.config.holds_sequences
            prefix = f"{self.layout.path_of(build.folder)}/" if checksums else ""
            tokenizer = [
                path.removeprefix(prefix)
                for path in checksums
                if path.startswith(f"{prefix}{TOKENIZER_FOLDER}/")
            ]
            if why := known_defect(
                self.layout, build, [*DESCRIPTION, *lists, *tokenizer], with_spans
            ):
                return why
            if (shards := build.shards())[0].build and (name := missing_name(build.folder, shards)):
                return f"{name} is missing"
            if not build.is_published(shards):
                return "another build is published"
        if len(builds) == 1 and (self._validation / MANIFEST).stat():
            return "an earlier validation set is published"
        if not self._is_described_by(task):
            return "its data card is of other settings"
        for file in (build.folder / INFO for build in builds):
            try:
                if checksum := checksums.get(self.layout.path_of(file)):
                    CheckedFile(file, checksum).check()
            except DamagedError as error:
                return f"{INFO} is damaged: {error.problem}"
        return None

    def _is_described_by(self, task: Task) -> bool:
        return is_marked(list(self._markers.entries().values()), task.cache.key)

    def files_for_users(self, task: Task, receipt: Receipt) -> list[Location]:
        """Return the files that describe the builds. The manifests have the shards' checksums."""
        if not self._is_described_by(task) or not self.layout.datasets.holds(self.folder):
            return []
        builds = self._builds_in(receipt.result_as(_Published))
        names = {MANIFEST, INFO, FILES, EXTENTS, VERDICTS, CARD, SHARD_NAMES}
        names |= {str(drops.listed_in) for drops in self._mix.listed.values()}
        own = [b.folder / name for b in builds for name in sorted(names & set(b.folder.names()))]
        own += [b.folder / name for b in builds for name in b.tokenizer_files()]
        for build in (build for build in builds if build.folder / SHARD_NAMES in own):
            own.append(manifest_among_segments(build.folder))
            own += [s.folder / name for s in build.segments() for name in REUSED]
        return [*own, *(build.folder.parent / MANIFEST for build in builds)]

    def read_back(self, plan: Plan, pool: Pool) -> Findings:
        """Read the published shards, which trainers use even if a newer build is due."""
        # While a newer build waits, the receipt that describes the published one is another's.
        (task,), entries = plan.tasks, self.layout.cache_dir(self.kind.name).entries()
        described = (entries.get(key) for key in self._markers.entries())
        others = [
            structs.replace(task, cache_entry=e) for e in described if e and e != task.cache_entry
        ]
        try:
            builds, findings = published_builds(self.folder), verify_tasks(others, pool)
        except DataprepError:
            return Findings(1, [DamagedError((self.folder / MANIFEST).url, "it cannot be read")])
        for build in builds:
            remember_faults(self.layout, build, faults := verify(build, pool))
            errors = [DamagedError((build.folder / f.file).url, f.problem) for f in faults]
            is_described = INFO not in (fault.file for fault in faults)
            holders = (is_described and build.segments()) or [build]
            findings += Findings(
                sum(name.startswith("shard-") for own in holders for name in own.folder.names()),
                errors,
            )
        return findings

    def make(self, task: Task, run: RunContext) -> _Published:
        mixed, inputs = task.inputs[0].result(MixtureResult), self._inputs(task)
        sides = [(FOR_TRAINING, self.folder, mixed.selection.training)]
        if mixed.selection.validation:
            sides.append((FOR_VALIDATION, self._validation, mixed.selection.validation))
        for side, folder, mixture in sides:
            if not task.cache.done:
                require_replaceable(folder)
            what = "the dataset" if side is FOR_TRAINING else "the validation set"
            require_records(self._mix.config, mixture.selected, what)
        marker, splits = self._markers.entry(task.cache.key), list[tuple[Build, DatasetInfo]]()
        existing = StoredShards(self.layout, run.pool, self.unsound)
        # The validation build comes first, since the other's data card names it.
        for side, folder, mixture in reversed(sides):
            scratch = run.scratch / self.entry
            # The small validation build would show as a second bar with the same name.
            begin = partial(run.begin if side is FOR_TRAINING else no_display, self.name)
            try:
                recipe = inputs.recipe(side, mixture, self._tokenizer())
                if mixture.segments:
                    segments = list(segments_of(recipe, self.kind.version, scratch))
                    stored, new = existing.ensure_segments(segments, folder, begin)
                    build, draft, written = joined_build(recipe, segments, stored, folder)
                    existing.forget_unsound_files(build)
                else:
                    draft, new = draft_build(recipe, scratch, run.pool), []
                    build = self._build_for(task, draft, folder)
                    written = existing.ensure_shards(build, draft, scratch, begin)
                splits.insert(0, (build, draft.info))
                marker.file(STARTED).write(b"")
                description = inputs.description(side, splits, self._tokenizer_name())
                describe(build, draft, written, description, run.pool)
            finally:
                scratch.remove_tree()
            if defect := build.defect():
                raise DataprepError(f"the build was not published, because {defect}.")
            remember_faults(self.layout, build, [])
            keys = [source.cache.key for source in inputs.token_tasks]
            note_sources(
                self.layout, build, keys, [file.digest for file in mixture.files], _keys_above(task)
            )
        builds = [build for build, _ in splits]
        first = run.pool.submit(partial(_first_record, self.layout, builds[0]))
        held_out = builds[1].id if builds[1:] else None
        published = _Published(builds[0].id, held_out, new, first.result())
        if not published.validation:
            # The documents of an earlier validation set are now trained on.
            (self._validation / MANIFEST).remove()
        for build in reversed(builds):
            build.publish()
        clear_markers(
            other for other in self._markers.entries().values() if other.key != marker.key
        )
        marker.file(FINISHED).write(b"")
        for overlap in self._overlaps:
            if self.entry in overlap.datasets:
                overlap.count_copies(self.layout, run.pool)
        return published

    def _inputs(self, task: Task) -> BuildInputs:
        return BuildInputs(self._mix, task.inputs[0], task.inputs[1:])

    def _build_for(self, task: Task, draft: Draft, folder: Location) -> Build:
        """Return the build that a draft belongs in, which may or may not exist."""
        for build in self._builds(task) if task.cache.done else []:
            if build.folder.parent == folder:
                return build
        files, origins = draft.recipe.mixture.files, draft.recipe.origins
        wanted = build_id(self.kind.version, draft.info, files, draft.extents, origins)
        alias = aliases_of(self.layout).builds.get(self.layout.path_of(folder / wanted))
        return Build(folder / (alias or wanted))

    def _kept(self, task: Task) -> str:
        """Say how much of a build in segments was there already."""
        info, written = self._builds(task)[0].info(), task.result(_Published).written_segments
        return kept_text(info.segments, written) if info.segments else ""

    def _for_trainers(self, task: Task) -> str:
        splits = [(build, build.info()) for build in self._builds(task)]
        return self._inputs(task).handover(self.layout.root.url.rstrip("/"), splits)

    def metadata(self, task: Task) -> Metadata:
        receipt, builds = task.cache.receipt(), self._builds(task)
        first = receipt.result_as(_Published).first
        return build_metadata(self.layout, builds, self._mix) | {
            "tokens per second": receipt.per_second(builds[0].info().selected.tokens),
            FOR_TRAINERS: Preview(self._for_trainers(task), is_code=True),
            **({"kept": kept} if (kept := self._kept(task)) else {}),
            **({"old builds": old[0]} if (old := self._old_builds()) else {}),
            **(record_metadata(first) if first else {}),
        }

    def checks(self, plan: Plan, pool: Pool | None = None) -> list[Check]:
        """Check the published build, which is what trainers read even if a newer one is due."""
        try:
            builds = published_builds(self.folder)
        except DataprepError as error:
            return [Check("shard_integrity", False, str(error))]
        if not builds:
            return []
        described = [task.reason for task in plan.tasks if task.damaged]
        if pool and not any(build.defect() for build in builds):
            described = list(map(str, verify_tasks(plan.tasks, pool).damaged))
            self.read_back(plan, pool)
        defects = [
            f"Build {build.id}: {defect}. Materialize {self.name} to mend it."
            for build in builds
            if (defect := known_defect(self.layout, build))
        ]
        defects += described
        if builds[0].defect():
            return [Check("shard_integrity", False, defects[0])]
        return build_checks(builds[0].info(), defects, bool(pool))

    def warnings(self, plan: Plan) -> list[str]:
        config = self._mix.config
        shared = overlap_notes(self._overlaps, self.entry, self.layout)
        return [
            *format_notes(config, self.folder),
            *self._old_builds(),
            *after_notes(self.layout, config),
            *shared,
        ]

    def _old_builds(self) -> list[str]:
        return [*old_builds_notes(self._mix.config, self.folder, self._named())]

    def outcome(self, plan: Plan) -> Outcome:
        (task,) = plan.tasks
        return build_outcome(self._builds(task), self._for_trainers(task), self._kept(task))


def _first_record(layout: Layout, build: Build) -> FirstRecord:
    return first_records(open_tracer(layout, build), 1)[0]


def _keys_above(task: Task) -> set[str]:
    """Return the cache keys of a task, and of all the tasks that it is made from."""
    seen, pending = {id(task): task}, [task]
    while pending:
        new = {id(source): source for source in pending.pop().inputs if id(source) not in seen}
        seen |= new
        pending += new.values()
    return {own.cache_entry.key for own in seen.values() if own.cache_entry}
