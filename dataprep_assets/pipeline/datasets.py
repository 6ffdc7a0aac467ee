"""`<dataset>/mixture` and `<dataset>/shards`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import ClassVar

from dataprep_assets.compute.pool import Pool
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.mixture import Counts, Mixture, SourceFile
from dataprep_assets.pipeline.facts import Check, Facts, Preview, Table, counted
from dataprep_assets.pipeline.fan_in import FanIn
from dataprep_assets.pipeline.step import Item, Run, State
from dataprep_assets.pipeline.tokens import Tokens, length_histogram
from dataprep_assets.project.settings import DatasetSettings
from dataprep_assets.shards.builds import Build, open_build, require_replaceable
from dataprep_assets.shards.dataset import Recipe, write_build
from dataprep_assets.shards.manifest import MANIFEST
from dataprep_assets.shards.read import preview
from dataprep_assets.shards.verify import verify
from dataprep_assets.storage.layout import Layout
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.spec import Tokenizer


@dataclass(frozen=True)
class _Mixed:
    mixture: Mixture
    lengths: dict[int, int]


class Mix(FanIn):
    kind = "mixture"
    description = "The documents that the dataset takes: every one of each of its sources."

    def __init__(self, entry: str, sources: Sequence[Tokens], layout: Layout) -> None:
        super().__init__(entry, sources, layout.shelf(self.kind))

    def make(self, inputs: Sequence[Item], run: Run) -> _Mixed:
        files = []
        lengths: Counter[int] = Counter()
        for item in inputs:
            receipt = item.receipt()
            file = receipt.result_as(TokenizedFile)
            lengths.update(file.lengths)
            counts = Counts(
                receipt.records, receipt.rejected, file.empty, file.documents, file.tokens
            )
            files.append(SourceFile(item.step.entry, item.partition or "", file.digest, counts))
        return _Mixed(Mixture(files, [item.work for item in inputs]), dict(lengths))

    def facts(self, item: Item) -> Facts:
        mixed = item.receipt().result_as(_Mixed)
        total, sources = mixed.mixture.total, mixed.mixture.by_source()
        return {
            "documents": total.documents,
            "tokens": total.tokens,
            "rejects": total.rejected,
            "sources": Table([{"source": name} | asdict(one) for name, one in sources.items()]),
            "document lengths": length_histogram(mixed.lengths),
        }


@dataclass(frozen=True)
class _Published:
    build: str
    sample: str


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
        settings: DatasetSettings,
        tokenizer: Callable[[], Tokenizer],
        layout: Layout,
        folder: Location,
    ) -> None:
        super().__init__(mix.entry, [mix], layout.shelf(self.kind))
        self.folder = folder
        self._settings = settings
        self._tokenizer = tokenizer
        self._tokens = layout.shelf(Tokens.kind)

    def _recipe(self) -> Recipe:
        return Recipe(self._settings, self._tokenizer().vocabulary)

    def prepare(self) -> None:
        self.settings_version()

    def settings_version(self) -> str:
        return self._recipe().version

    def build(self, item: Item) -> Build:
        return Build(self.folder / item.receipt().result_as(_Published).build)

    def defect(self, item: Item) -> str | None:
        build = self.build(item)
        return build.defect() or (None if build.is_published() else "another build is published")

    def make(self, inputs: Sequence[Item], run: Run) -> _Published:
        require_replaceable(self.folder)
        recipe, mixture = self._recipe(), inputs[0].receipt().result_as(_Mixed).mixture
        build = Build(self.folder / recipe.build_id(mixture))
        if build.defect():
            scratch = run.scratch / self.entry
            write_build(
                build,
                recipe,
                mixture,
                self._tokens,
                scratch,
                run.pool,
                lambda total: run.begin(self.name, total, "tok"),
            )
        sample = run.pool.submit(partial(preview, build, self._tokenizer())).result()
        if defect := build.defect():
            raise DataprepError(f"the build was not published, because {defect}.")
        build.publish()
        return _Published(build.id, sample)

    def facts(self, item: Item) -> Facts:
        receipt, info = item.receipt(), self.build(item).info()
        return {
            "sequences": info.sequences,
            "shards": info.shards,
            "documents": info.accounts.documents,
            "tokens": info.accounts.tokens,
            "rejects": info.accounts.rejected,
            "dropped tokens": info.dropped_tokens,
            "padding tokens": info.padding_tokens,
            "tokens per second": round(info.accounts.tokens / max(receipt.seconds, 1e-6)),
            "build": info.build,
            "path": self.folder / MANIFEST,
            "first sequence": Preview(receipt.result_as(_Published).sample),
        }

    def checks(self, items: Sequence[Item], pool: Pool | None = None) -> list[Check]:
        """Of the published build, which is what trainers read, even if a newer one is due."""
        if not (self.folder / MANIFEST).stat():
            return []
        try:
            build = open_build(self.folder)
        except DataprepError as error:
            return [Check("shard_integrity", False, str(error))]
        if defect := build.defect():
            return [Check("shard_integrity", False, f"Build {build.id}: {defect}.")]
        info = build.info()
        faults = verify(build, pool) if pool else []
        integrity = f"{counted(info.shards, 'shard')} {'read back' if pool else 'present'}."
        if faults:
            integrity = " ".join(f"{fault.file}: {fault.problem}." for fault in faults[:10])
        accounts: Facts = asdict(info.accounts) | {
            "dropped tokens": info.dropped_tokens,
            "padding tokens": info.padding_tokens,
            "sequences": info.sequences,
        }
        imbalance = info.imbalance()
        return [
            Check("token_accounts", not imbalance, imbalance or "The counts add up.", accounts),
            Check("shard_integrity", not faults, integrity, {"build": build.id}),
        ]

    def outcome(self, items: Sequence[Item]) -> str | None:
        if items[0].state is not State.CURRENT:
            return None
        info = self.build(items[0]).info()
        tail = f"last {counted(info.dropped_tokens, 'token')} dropped"
        if info.padding_tokens:
            tail = f"{counted(info.padding_tokens, 'token')} of padding"
        empty = f", {counted(info.accounts.empty, 'empty record')} left out"
        return (
            f"{counted(info.sequences, 'sequence')} of {info.seq_len + 1:,} ids in "
            f"{counted(info.shards, 'shard')}, from {counted(info.accounts.documents, 'document')} "
            f"and {counted(info.accounts.tokens, 'token')} "
            f"({tail}{empty if info.accounts.empty else ''})\n"
            f"  {(self.folder / MANIFEST).shown()}"
        )
