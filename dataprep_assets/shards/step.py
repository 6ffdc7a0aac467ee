"""`<dataset>/shards`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import ClassVar

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.presets import tags_of
from dataprep_assets.engine.fan_in import FanIn
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import Known, RunContext, State, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import Mixture
from dataprep_assets.mixture.step import Mix, Mixed
from dataprep_assets.report.metadata import Check, Link, Metadata, Preview
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builder import Material, Recipe, require_records, write_build
from dataprep_assets.shards.builds import (
    CARD,
    VALIDATION_FOLDER,
    Build,
    published_builds,
    require_replaceable,
)
from dataprep_assets.shards.card_settings import card_about, card_settings
from dataprep_assets.shards.documents import Origin
from dataprep_assets.shards.manifest import MANIFEST
from dataprep_assets.shards.provenance import note_sources
from dataprep_assets.shards.read import preview
from dataprep_assets.shards.verify import verify
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.spec import Tokenizer


@dataclass(frozen=True)
class _Published:
    build: str
    sample: str
    validation: str | None


class Shards(FanIn):
    kind = "shards"
    description = (
        "Fixed-length token sequences, shuffled across all files and sources, in equal shards. "
        "manifest.jsonl names the current build; earlier builds stay for trainers that read them."
    )
    check_descriptions: ClassVar[Mapping[str, str]] = {
        "token_accounts": "Every record and every token is used, or counted under a reason.",
        "shard_integrity": (
            "Every shard is there, with its size. Run on its own, this check also reads every "
            "shard back, as `dataprep verify` does."
        ),
    }

    def __init__(
        self,
        mix: Mix,
        tokenizer: Callable[[], Tokenizer],
        tokenizer_name: str,
        layout: Layout,
        folder: Location,
    ) -> None:
        super().__init__(mix.entry, [mix], layout.shelf(self.kind))
        self.folder = folder
        self._mix, self._tokenizer, self._layout = mix, tokenizer, layout
        self._tokenizer_name = tokenizer_name
        self._known: Known = {}

    def survey(self, known: Known) -> list[Task]:
        self._known = known
        return super().survey(known)

    @property
    def _files(self) -> list[Task]:
        return [item for step in self._mix.corpora.values() for item in self._known[step]]

    def _recipe(self) -> Recipe:
        tags = []
        if self._mix.settings.format == "documents":
            # A token file does not cover a preset's tags, which may come from the records.
            presets = [step.upstream[0] for step in self._mix.corpora.values() if step.preset]
            tags = [item.version for raw in presets for item in self._known.get(raw, [])]
        described = (card_settings(self._mix, self._known), tags)
        return Recipe(self._mix.settings, self._tokenizer(), described=described)

    def prepare(self) -> None:
        self.settings_version()

    def settings_version(self) -> str:
        return self._recipe().version

    def _builds(self, item: Task) -> list[Build]:
        """The one to train on, then the one to validate on if there is one."""
        published = item.receipt().result_as(_Published)
        held_out = [Build(self._held_out / published.validation)] if published.validation else []
        return [Build(self.folder / published.build), *held_out]

    @property
    def _held_out(self) -> Location:
        return self.folder / VALIDATION_FOLDER

    def defect(self, item: Task) -> str | None:
        builds = self._builds(item)
        for build in builds:
            if why := build.defect() or (not build.is_published() and "another build is published"):
                return why
        outdated = len(builds) == 1 and (self._held_out / MANIFEST).stat()
        return "an earlier validation set is published" if outdated else None

    def make(self, inputs: Sequence[Task], run: RunContext, work: str) -> _Published:
        recipe, mixed = self._recipe(), inputs[0].receipt().result_as(Mixed)
        training, validation = mixed.selection.training, mixed.selection.validation
        *extents, leaks = self._mix.files(inputs[0].work)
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
                about = card_about(title, self._tokenizer_name, self._mix, mixed, self._known)
                material = replace(
                    self._material(mixture, file, recipe),
                    leaks=leaks if mixture.leaks else None,
                    about=about,
                )
                begin = partial(self._begin, run, recipe)
                write_build(build, recipe, material, run.scratch / self.entry, run.pool, begin)
                if defect := build.defect():
                    raise DataprepError(f"the build was not published, because {defect}.")
            note_sources(self._layout, build, [item.work for item in self._files])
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

    def _material(self, mixture: Mixture, extents: Location, recipe: Recipe) -> Material:
        tokens, origins = [], []
        for item, file in zip(self._files, mixture.files, strict=True):
            corpus = self._mix.corpora[file.corpus]
            tokens.append(corpus.file(item, file.counts.size))
            if item.file and not recipe.packs_ids:
                tags = tags_of(file.corpus, corpus.preset, file.key)
                origins.append(Origin(item.file, corpus.rule, *tags))
        return Material(mixture, extents, tokens, origins)

    def facts(self, item: Task) -> Metadata:
        receipt, (build, *held_out) = item.receipt(), self._builds(item)
        info = build.info()
        facts: Metadata = {
            "sequences": info.sequences,
            "shards": info.shards,
            "documents": info.selected.documents,
            "tokens": info.selected.tokens,
            "rejects": info.accounts.rejected,
            "dropped tokens": info.dropped_tokens,
            "padding tokens": info.padding_tokens,
            "tokens per second": round(info.selected.tokens / max(receipt.seconds, 1e-6)),
            "build": info.build,
            "path": self.folder / MANIFEST,
            "data card": Link(build.folder / CARD),
            "first sequence": Preview(receipt.result_as(_Published).sample),
        }
        if info.cut_documents is not None:
            facts["cut documents"] = info.cut_documents
        return facts | ({"validation": self._held_out / MANIFEST} if held_out else {})

    def checks(self, items: Sequence[Task], pool: Pool | None = None) -> list[Check]:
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

    def outcome(self, items: Sequence[Task]) -> str | None:
        if items[0].state is not State.CURRENT:
            return None
        return "\n  and for validation ".join(map(_described, self._builds(items[0])))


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
