"""The asset `<corpus>/entropies`, which scores every byte of each file for BLT's trainer."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import yaml

from dataprep_assets.corpus.documents.rejects import REJECTS_CHECK, RejectingStep
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.model.step import (
    FilePlanner,
    Plan,
    Plans,
    RunContext,
    State,
    Task,
    summed,
)
from dataprep_assets.engine.plan.publishing import Publisher
from dataprep_assets.entropy.job import ScoreJob
from dataprep_assets.entropy.model_step import EntropyModel
from dataprep_assets.entropy.preparation import device_type
from dataprep_assets.entropy.removed import CHUNK_NAME, ENTROPIES, SOURCES, find_removed
from dataprep_assets.entropy.results import BIN_NATS, PreparedModel, ScoredFile
from dataprep_assets.entropy.shape import Precision
from dataprep_assets.report.metadata import FOR_TRAINERS, Histogram, Metadata, Outcome, Preview
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint

# By default BLT takes this many patches for a sequence, and silently cuts it at this many bytes.
_BLT_PATCHES, _BLT_BYTES = 2048, 12_288
_PATCH_RULE = ("threshold", "monotonicity", "threshold_add", "max_patch_length")


class Entropies(RejectingStep):
    kind = PublishingKind(
        "entropies",
        version=1,
        description="Each file's documents with the entropy of every byte, as Arrow files that the "
        "Byte Latent Transformer's trainer reads.",
        upstream=("raw", "text", "trimmed", "signals", "entropy_model"),
        outputs=("entropies",),
        checks=REJECTS_CHECK,
        find_removed=find_removed,
        published=(r"entropies/.*\.shard_\d+\.arrow(\.complete)?", "entropy_sources/.*"),
    )
    # A record without an id gets one from its file's name.
    uses_file_name = True
    slow = one_step_at_a_time = True

    def __init__(
        self, model: EntropyModel, max_rejected: float, earlier: Sequence["Entropies"]
    ) -> None:
        """Set up the step. `earlier` lists the corpora whose chunk names it must not reuse."""
        super().__init__([*model.upstream, model], model.layout, "corpora", max_rejected)
        self._raw, self._config, self._preparation = model.raw, model.config, model.preparation
        self._model = model
        self._earlier = [
            other for other in earlier if other._config.model_name == self._config.model_name
        ]
        self._folder = self.layout.root / ENTROPIES
        self._sources = self.layout.root / SOURCES / self.entry
        self.publisher = Publisher(self, self._folder, self._copies, shares_folder=True)

    def own_files(self) -> Sequence[Plan]:
        return self._model.kept.own_files()

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        model = shared[0].result(PreparedModel)
        patches = {name: getattr(model.rule, name) for name in _PATCH_RULE}
        precision = self._precision(model)
        # The default precision is left out of the key, unless it is bfloat16.
        is_usual = self._config.precision == "auto" and precision == model.precision != "bfloat16"
        return {
            "model": model.digest,
            "precision": None if is_usual else precision,
            "patches": patches if self._config.patch_lengths else None,
            **self._model.kept.named_values(),
        }

    def keyed_inputs(self, task: Task) -> Sequence[Task]:
        return self._model.kept.keyed_inputs(task)

    def _precision(self, model: PreparedModel) -> Precision:
        """Return the one precision in which all workers score."""
        chosen = model.precision if self._config.precision == "auto" else self._config.precision
        return "float32" if chosen == "auto" and self._preparation.may_meet_cpus else chosen

    def file_planner(self, shared: Sequence[Task], plans: Plans) -> FilePlanner:
        planner = super().file_planner(shared, plans)
        # BLT reads all shards of a chunk as one source, so two corpora must not share a chunk.
        owners = {
            other._chunk(raw.partition)[0]: other.entry
            for other in self._earlier
            for raw in (plans.get(other._raw) or other._raw.plan({})).tasks
            if raw.partition
        }

        def plan_file(inputs: Sequence[Task]) -> Task:
            if (file := inputs[0].file) and (chunk := self._chunk(file.key)[0]) in owners:
                reason = f"{owners[chunk]} has a chunk {chunk} too. Set another model_name."
                return Task(self, file.key, State.REFUSED, reason)
            return planner(inputs)

        return plan_file

    def _any_job(self, task: Task, run: RunContext) -> ScoreJob:
        """Return the job without what belongs to one file."""

        def find_model() -> ScoreJob:
            config, text, pool = self._config, self._model.text, run.pool.for_entropies()
            for file in self._model.published_files(task.inputs[-1]):
                file.check()
            self._model.warn_of_unused_gpu(run)
            on_gpu = pool.submit(partial(device_type, config.device)).result() == "cuda"
            files = pool.submit(self._preparation.checkpoint).result()
            model = task.inputs[-1].result(PreparedModel)
            return ScoreJob(
                files,
                model.digest,
                config.device,
                on_gpu,
                text,
                model.rule,
                patch_lengths=config.patch_lengths,
                precision=self._precision(model),
            )

        return run.once(self, find_model)

    def job(self, task: Task, run: RunContext) -> ScoreJob:
        return replace(self._any_job(task, run), text=self._model.kept.rule_of(task.inputs))

    def make(self, task: Task, run: RunContext) -> Receipt:
        pool = self._any_job(task, run).share_of(run.pool.for_entropies())
        return super().make(task, replace(run, pool=pool))

    def _chunk(self, key: str) -> re.Match[str]:
        """Return the chunk that a file belongs to. BLT finds only files named after a chunk."""
        default = f"{self.entry}.chunk.00.jsonl"
        chunk = CHUNK_NAME.fullmatch(key.rpartition("/")[2]) or CHUNK_NAME.fullmatch(default)
        assert chunk
        return chunk

    def _copies(self, key: str, passed: bool) -> Mapping[str, str | None]:
        chunk = self._chunk(key)
        # The shard's number is a hash of the key, so it stays while other files come and go.
        shard = "00" if chunk[0] == key else str(1 + int(fingerprint(self.entry, key)[:15], 16))
        path = f"{chunk['name']}/{self._config.model_name}/{chunk[0]}.shard_{shard}.arrow"
        return {path: "entropies", f"{path}.complete": None} if passed else {}

    def finish(self, plan: Plan) -> None:
        """Keep an empty file for each chunk. BLT lists those for their names, and opens none."""
        super().finish(plan)
        if not all(task.file for task in plan.tasks):
            return
        wanted = {self._chunk(task.partition or "")[0] for task in plan.tasks}
        sizes = self._sources.sizes()
        # A file with any content is the user's, and serves BLT as well.
        present = {name for name, size in sizes.items() if CHUNK_NAME.fullmatch(name) and not size}
        for name in wanted - sizes.keys():
            (self._sources / name).write(b"")
        for name in present - wanted:
            (self._sources / name).remove()

    def metadata(self, task: Task) -> Metadata:
        receipt = task.cache.receipt()
        file = receipt.result_as(ScoredFile)
        bins = {
            f"{n * BIN_NATS:.1f} to {(n + 1) * BIN_NATS:.1f}": c
            for n, c in enumerate(file.histogram)
        }
        return {
            "documents": file.documents,
            "tokens": file.tokens,
            "tokens per second": receipt.per_second(file.tokens),
            "device": file.device,
            "mean patch size": round(file.tokens / max(file.patches, 1), 3),
            "at threshold": round(file.threshold, 4),
            "entropies": Histogram("nats", bins),
            "patches of the first document": Preview(file.sample),
            "path": self._folder / next(iter(self._copies(task.partition or "", True))),
            **self.record_counts(task),
        }

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        sums = summed(tasks, {"documents": "documents", "tokens": "tokens", "patches": "patches"})
        return {**sums, **super().totals(tasks), FOR_TRAINERS: Preview(self._for_blt(tasks), True)}

    def _for_blt(self, tasks: Sequence[Task]) -> str:
        """Return the settings for BLT's trainer as YAML."""
        fields = vars(tasks[0].inputs[-1].result(PreparedModel).rule)
        rule = ", ".join(f"{k}: {str(v).lower()}" for k, v in fields.items() if v is not None)
        # BLT gives each rank one chunk, and ignores the chunks beyond its world size.
        chunks = len({self._chunk(task.partition or "")[0] for task in tasks})
        sizes = f"only a world size of {chunks}, {2 * chunks}, {3 * chunks}, …"
        sums = summed(tasks, {"tokens": "tokens", "patches": "patches"})
        # This leaves a quarter more bytes for sequences whose patches are longer than the average.
        fitting = int(_BLT_BYTES / 1.25 * sums["patches"] / max(sums["tokens"], 1))
        shorter = f"seq_len: {fitting}\n" if 0 < fitting < _BLT_PATCHES else ""
        return (
            f"root_dir: {_yaml(self._sources.parent.url)}\n"
            f"sources: {{{_yaml(self.entry)}: 1.0}}\n"
            f"preprocess_dir: {_yaml(self._folder.url)}\n"
            f"entropy_model_name: {_yaml(self._config.model_name)}\n"
            f"{shorter}tokenizer_args: {{name: blt}}\n"
            f"patcher_args: {{patching_mode: entropy, {rule}}}\n"
            f"# With {counted(chunks, 'chunk')}, {sizes if chunks > 1 else 'any world size'} "
            "reads everything."
        )

    def outcome(self, plan: Plan) -> Outcome:
        files, settings = counted(len(plan.current), "file"), self._for_blt(plan.current)
        for_blt = f"For BLT's trainer, under data:\n{textwrap.indent(settings, '  ')}"
        return Outcome(f"entropies of {files}", self._folder, for_trainers=for_blt)


def _yaml(text: str) -> str:
    """Quote a text unless YAML would read it back as it is."""
    is_plain = re.fullmatch(r"[\w/][\w/.:+-]*\w", text) and yaml.safe_load(text) == text
    return text if is_plain else json.dumps(text, ensure_ascii=False)
