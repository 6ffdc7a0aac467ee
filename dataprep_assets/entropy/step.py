"""`<corpus>/entropies`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import Receipt
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.publishing import Publishing
from dataprep_assets.engine.step import Known, RunContext, State, Task
from dataprep_assets.entropy.job import ScoreJob
from dataprep_assets.entropy.model_step import EntropyModel
from dataprep_assets.entropy.preparation import device_type
from dataprep_assets.entropy.results import BIN_NATS, PreparedModel, ScoredFile
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.metadata import Histogram, Metadata, Preview
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile

_CHUNK = re.compile(r"(?P<name>[^/]+)\.chunk\.\d+\.jsonl")


class Entropies(Publishing):
    kind = "entropies"
    description = (
        "Each file's documents with the entropy of every byte, as Arrow files that the Byte Latent "
        "Transformer's trainer reads."
    )
    outputs = ("entropies",)
    shares_folder = True
    _prepared: PreparedModel
    _job: ScoreJob

    def __init__(
        self,
        raw: Raw,
        model: EntropyModel,
        max_rejected: float,
        layout: Layout,
        earlier: Sequence["Entropies"],
    ) -> None:
        """`earlier` are the project's other corpora that may already have taken a file's name."""
        super().__init__(raw, layout, "corpora", max_rejected, layout.root / "entropies")
        self.upstream, self.depth = [raw, model], model.depth + 1
        self._model, self._settings = model, model.task.settings
        self._sources = layout.root / "entropy_sources" / raw.entry
        self._earlier = [e for e in earlier if e._settings.model_name == self._settings.model_name]

    def survey(self, known: Known) -> list[Task]:
        (model,) = known[self._model]
        if model.state is not State.CURRENT:
            return self._held_by(model, known)
        self._prepared = model.receipt().result_as(PreparedModel)
        items = super().survey(known)
        # BLT reads all shards of a chunk as one source, so two corpora must not share a chunk.
        owners = {
            other._chunk(raw.partition)[0]: other.entry
            for other in self._earlier
            for raw in known.get(other.upstream[0]) or other.upstream[0].survey({})
            if raw.partition
        }
        for index, item in enumerate(items):
            if item.file and (chunk := self._chunk(item.file.key)[0]) in owners:
                reason = f"{owners[chunk]} has a chunk {chunk} too. Set another model_name."
                items[index] = Task(self, item.partition, State.REFUSED, reason)
        return items

    def settings_version(self) -> str:
        rule = self._prepared.rule if self._settings.patch_lengths else None
        return fingerprint(self.kind, self._prepared.digest, self._model.task.text, rule)

    def identity(self, file: InputFile) -> object:
        # A record without an id is named after its file.
        return file.format, file.key

    def job(self) -> ScoreJob:
        return self._job

    def work(self, items: Sequence[Task], known: Known, run: RunContext) -> Iterator[Task]:
        given, task = self._settings, self._model.task
        pool = run.pool.for_entropies()
        try:
            on_gpu = pool.submit(partial(device_type, given.device)).result() == "cuda"
            checkpoint = pool.submit(task.checkpoint).result()
        except DataprepError as error:
            return iter([self._fail(item, error) for item in items])
        digest, rule = self._prepared.digest, self._prepared.rule
        self._job = ScoreJob(
            checkpoint, digest, given.device, on_gpu, task.text, rule, given.patch_lengths
        )
        return super().work(items, known, replace(run, pool=self._job.share_of(pool)))

    def _chunk(self, key: str) -> re.Match[str]:
        """BLT finds only files that are named as its chunks are."""
        chunk = _CHUNK.fullmatch(key.rpartition("/")[2]) or _CHUNK.fullmatch(
            f"{self.entry}.chunk.00.jsonl"
        )
        assert chunk
        return chunk

    def copies(self, key: str, passed: bool) -> Mapping[str, str | None]:
        chunk = self._chunk(key)
        # A number from the key stays the same while other files come and go.
        shard = "00" if chunk[0] == key else str(1 + int(fingerprint(self.entry, key)[:15], 16))
        path = f"{chunk['name']}/{self._settings.model_name}/{chunk[0]}.shard_{shard}.arrow"
        return {path: "entropies", f"{path}.complete": None} if passed else {}

    def finish(self, items: Sequence[Task]) -> None:
        """The trainer lists the JSONL chunks to learn their names, and never opens them."""
        super().finish(items)
        if not all(item.file for item in items):
            return
        wanted = {self._chunk(item.partition or "")[0] for item in items}
        present = set(filter(_CHUNK.fullmatch, self._sources.names()))
        for name in wanted - present:
            (self._sources / name).write(b"")
        for name in present - wanted:
            (self._sources / name).remove()

    def result_facts(self, item: Task, receipt: Receipt) -> Metadata:
        file = receipt.result_as(ScoredFile)
        bins = {
            f"{n * BIN_NATS:.1f} to {(n + 1) * BIN_NATS:.1f}": c
            for n, c in enumerate(file.histogram)
        }
        return {
            "documents": file.documents,
            "tokens": file.tokens,
            "tokens per second": round(file.tokens / max(receipt.seconds, 1e-6)),
            "device": file.device,
            "mean patch size": round(file.tokens / max(file.patches, 1), 3),
            "at threshold": file.threshold,
            "entropies": Histogram("nats", bins),
            "patches of the first document": Preview(file.sample),
            "path": self.folder / next(iter(self.copies(item.partition or "", True))),
        }

    def outcome(self, items: Sequence[Task]) -> str | None:
        if not (done := [item for item in items if item.state is State.CURRENT]):
            return None
        given = [(k, v) for k, v in vars(self._prepared.rule).items() if v is not None]
        rule = ", ".join(f"{key}: {str(value).lower()}" for key, value in given)
        return (
            f"entropies of {counted(len(done), 'file')}. Give BLT's trainer, under data:\n"
            f"  root_dir: {self._sources.parent}\n"
            f"  sources: {{{self.entry}: 1.0}}\n"
            f"  preprocess_dir: {self.folder}\n"
            f"  entropy_model_name: {self._settings.model_name}\n"
            f"  patcher_args: {{patching_mode: entropy, {rule}}}"
        )
