"""The asset `<dataset>/shards`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.presets import tags_of
from dataprep_assets.engine.fan_in import FanInStep
from dataprep_assets.engine.keys import NamedValues
from dataprep_assets.engine.kind import Kind
from dataprep_assets.engine.step import RunContext
from dataprep_assets.engine.task import Plan, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import Mixture
from dataprep_assets.mixture.step import Mix, Mixed
from dataprep_assets.report.metadata import Check, Link, Metadata, Preview
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builder import Material, Recipe, require_records, write_build
from dataprep_assets.shards.builds import (
    BUILD_FILE,
    BUILD_ID,
    CARD,
    VALIDATION_FOLDER,
    Build,
    published_builds,
    require_replaceable,
)
from dataprep_assets.shards.card_settings import card_about, card_settings
from dataprep_assets.shards.documents import Origin
from dataprep_assets.shards.garbage import retention
from dataprep_assets.shards.manifest import MANIFEST
from dataprep_assets.shards.provenance import note_sources
from dataprep_assets.shards.read import preview
from dataprep_assets.shards.verify import verify
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.step import Tokens


@dataclass(frozen=True)
class _Published:
    build: str
    sample: str
    validation: str | None


class Shards(FanInStep):
    kind = Kind(
        "shards",
        version=1,
        description="Fixed-length token sequences, shuffled across all files and sources, in equal "
        "shards. manifest.jsonl names the current build; earlier builds stay for their trainers.",
        upstream=("mixture",),
        checks={
            "token_accounts": "Every record and every token is used, or counted under a reason.",
            "shard_integrity": "Every shard is there, with its size. Run on its own, this check "
            "also reads every shard back, as `dataprep verify` does.",
        },
        published=(
            rf"datasets/\w+/(validation/)?(manifest\.jsonl|{BUILD_ID}/.*)",
            # `dataprep tokenize` puts its builds at the top of the output folder.
            rf"{BUILD_ID}/({BUILD_FILE})",
        ),
        retention=retention,
    )

    def __init__(
        self, mix: Mix, tokenizer: Callable[[], Tokenizer], tokenizer_name: str, folder: Location
    ) -> None:
        super().__init__(mix.entry, [mix], mix.layout)
        self.folder, self._mix = folder, mix
        self._tokenizer, self._tokenizer_name = tokenizer, tokenizer_name

    def _files(self, task: Task) -> list[Task]:
        return [one for one in task.inputs[0].inputs if isinstance(one.step, Tokens)]

    def _recipe(self, task: Task) -> Recipe:
        tags = []
        if self._mix.given.format == "documents":
            # A token file does not cover a preset's tags, which may come from the records.
            presets = [name for name, step in self._mix.corpora.items() if step.corpus.preset]
            tags = [one.inputs[0].version for one in self._files(task) if one.step.entry in presets]
        described = (card_settings(self._mix, task), tags)
        return Recipe(self._mix.given, self._tokenizer(), described=described)

    def prepare(self) -> None:
        _ = Recipe(self._mix.given, self._tokenizer()).pad

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        return {}

    def cache_key(self, task: Task, digest: str) -> str:
        return super().cache_key(task, self._recipe(task).version)

    def _builds(self, task: Task) -> list[Build]:
        """The one to train on, then the one to validate on if there is one."""
        published = task.result(_Published)
        held_out = [Build(self._held_out / published.validation)] if published.validation else []
        return [Build(self.folder / published.build), *held_out]

    @property
    def _held_out(self) -> Location:
        return self.folder / VALIDATION_FOLDER

    def defect(self, task: Task) -> str | None:
        builds = self._builds(task)
        for build in builds:
            if why := build.defect() or (not build.is_published() and "another build is published"):
                return why
        outdated = len(builds) == 1 and (self._held_out / MANIFEST).stat()
        return "an earlier validation set is published" if outdated else None

    def make(self, task: Task, run: RunContext) -> _Published:
        recipe, mixed = self._recipe(task), task.inputs[0].result(Mixed)
        training, validation = mixed.selection.training, mixed.selection.validation
        *extents, leaks = map(task.inputs[0].cache.file, ["extents", "held_out", "leaks"])
        sides = [(self.folder, training, extents[0], "the dataset")]
        if validation:
            sides.append((self._held_out, validation, extents[1], "the validation set"))
        for folder, mixture, _, what in sides:
            require_replaceable(folder)
            require_records(recipe.settings, mixture.selected, what)
        builds = []
        for folder, mixture, file, _ in sides:
            builds.append(build := Build(folder / recipe.build_id(mixture)))
            if build.defect():
                title = self.entry + ": validation set" * (mixture is validation)
                about = card_about(title, self._tokenizer_name, self._mix, mixed, task)
                material = replace(
                    self._material(task, mixture, file, recipe),
                    leaks=leaks if mixture.leaks else None,
                    about=about,
                )
                begin = partial(self._begin, run, recipe)
                write_build(build, recipe, material, run.scratch / self.entry, run.pool, begin)
                if defect := build.defect():
                    raise DataprepError(f"the build was not published, because {defect}.")
            note_sources(self.layout, build, [one.cache.key for one in self._files(task)])
        sample = run.pool.submit(partial(preview, builds[0], self._tokenizer())).result()
        if not validation:
            # Its documents are now trained on.
            (self._held_out / MANIFEST).remove()
        for build in reversed(builds):
            build.publish()
        return _Published(builds[0].id, sample, builds[1].id if validation else None)

    def _begin(self, run: RunContext, recipe: Recipe, records: int) -> Advance:
        each, unit = (recipe.length, "tok") if recipe.packs_ids else (1, "doc")
        advance = run.begin(self.name, records * each, unit)
        return lambda done: advance(done * each)

    def _material(
        self, task: Task, mixture: Mixture, extents: Location, recipe: Recipe
    ) -> Material:
        tokens, origins = [], []
        for one, file in zip(self._files(task), mixture.files, strict=True):
            corpus = self._mix.corpora[file.corpus]
            tokens.append(corpus.token_file(one, file.counts.tokens, file.counts.documents))
            if one.file and not recipe.packs_ids:
                tags = tags_of(file.corpus, corpus.corpus.preset, file.key)
                origins.append(Origin(one.file, corpus.rule, *tags))
        return Material(mixture, extents, tokens, origins)

    def metadata(self, task: Task) -> Metadata:
        receipt, (build, *held_out) = task.cache.receipt(), self._builds(task)
        info = build.info()
        shown: Metadata = {
            "sequences": info.sequences,
            "shards": info.shards,
            "documents": info.selected.documents,
            "tokens": info.selected.tokens,
            "rejects": info.accounts.rejected,
            "dropped tokens": info.dropped_tokens,
            "padding tokens": info.padding_tokens,
            "tokens per second": receipt.per_second(info.selected.tokens),
            "build": info.build,
            "path": self.folder / MANIFEST,
            "data card": Link(build.folder / CARD),
            "first sequence": Preview(receipt.result_as(_Published).sample),
        }
        if info.cut_documents is not None:
            shown["cut documents"] = info.cut_documents
        return shown | ({"validation": self._held_out / MANIFEST} if held_out else {})

    def checks(self, plan: Plan, pool: Pool | None = None) -> list[Check]:
        """Of the published build, which is what trainers read, even if a newer one is due."""
        try:
            builds = published_builds(self.folder)
        except DataprepError as error:
            return [Check("shard_integrity", False, str(error))]
        if not builds:
            return []
        for build in builds:
            if defect := build.defect():
                return [Check("shard_integrity", False, f"Build {build.id}: {defect}.")]
        info = builds[0].info()
        faults = [fault for build in builds for fault in verify(build, pool)] if pool else []
        integrity = f"{counted(info.shards, 'shard')} {'read back' if pool else 'present'}."
        if faults:
            integrity = " ".join(f"{fault.file}: {fault.problem}." for fault in faults[:10])
        accounts: Metadata = asdict(info.accounts) | {
            "selected tokens": info.selected.tokens,
            "dropped tokens": info.dropped_tokens,
            "padding tokens": info.padding_tokens,
            "sequences": info.sequences,
        }
        imbalance = info.imbalance()
        return [
            Check("token_accounts", not imbalance, imbalance or "The counts add up.", accounts),
            Check("shard_integrity", not faults, integrity, {"build": info.build}),
        ]

    def outcome(self, plan: Plan) -> str | None:
        return "\n  and for validation ".join(map(_described, self._builds(plan.tasks[0])))


def _described(build: Build) -> str:
    info = build.info()
    where = f"{(build.folder.parent / MANIFEST).shown()}\n  {(build.folder / CARD).shown()}"
    size, shards = info.selected, counted(info.shards, "shard")
    content = f"{counted(size.documents, 'document')} and {counted(size.tokens, 'token')}"
    if info.format == "documents":
        return f"{content} in {shards}\n  {where}"
    tail = f"last {counted(info.dropped_tokens, 'token')} dropped"
    if info.padding_tokens or info.cut_documents is not None:
        share = info.padding_tokens / (size.tokens + info.padding_tokens)
        tail = f"{counted(info.padding_tokens, 'token')} of padding, {share:.2%}"
    if info.cut_documents is not None:
        tail += f"; {counted(info.cut_documents, 'long document')} cut"
    if info.accounts.empty:
        tail += f", {counted(info.accounts.empty, 'empty record')} left out"
    return (
        f"{counted(info.sequences, 'sequence')} of {info.seq_len + 1:,} ids in {shards}, "
        f"from {content} ({tail})\n  {where}"
    )
