"""The asset `<corpus>/entropy_model`, which loads or trains a byte model and calibrates it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from dataprep_assets.clean.signals.kept_text import KeptText
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.documents.sample import sampled_files
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.maintain.removed import FolderPerEntry
from dataprep_assets.engine.model.step import Plan, RunContext, State, Task
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.entropy.checkpoint_files import PARAMS, STATE, find_checkpoint
from dataprep_assets.entropy.preparation import (
    CALIBRATION_STEPS,
    ModelPreparation,
    has_gpu,
    unused_gpu,
)
from dataprep_assets.entropy.results import PreparedModel
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.settings import ComputeSettings, EntropySettings
from dataprep_assets.report.metadata import Metadata, Outcome, Preview
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import is_on_hub, locate
from dataprep_assets.storage.location import Location

_TRAINING = {"dim", "layers", "steps", "seed"}
_PATCHES = {"threshold", "monotonicity", "threshold_add", "max_patch_length", "patch_size"}


class EntropyModel(FanInStep):
    kind = PublishingKind(
        "entropy_model",
        version=1,
        description="The byte model that scores the corpus, given or trained on a sample, and its "
        "patch threshold. It is made once: a changed input file does not change it.",
        upstream=("raw", "text", "trimmed", "signals"),
        find_removed=FolderPerEntry("models", lambda file: file.name in (PARAMS, STATE)),
        published=(r"models/\w+/[0-9a-f]{16}/[^/]*",),
    )
    follows_inputs = False
    has_own_files = slow = True

    def __init__(
        self,
        kept: KeptText,
        config: EntropySettings,
        base: str,
        how_to_read: NamedValues,
        compute: ComputeSettings,
    ) -> None:
        raw, text, cleaning = kept.raw, kept.rule, kept.cleaning
        super().__init__(raw.entry, kept.steps, raw.layout)
        read = {"choices": text.choices, "separator": text.separator, **how_to_read}
        self._clean = cleaning.settings.model_dump(exclude_none=True) if cleaning else None
        read |= {"clean": self._clean, **text.named_values()} if cleaning else {}
        name = fingerprint(config.dim, config.layers, config.steps, config.seed, read)[:16]
        folder = raw.layout.root / "models" / raw.entry / name
        self.raw, self.config, self._how_to_read = raw, config, how_to_read
        given = locate(config.model, base) if config.model else None
        is_mixed = bool(compute.dask and not compute.entropy_resources and config.device == "auto")
        self.preparation = ModelPreparation(config, [], base, folder, given, is_mixed)
        self.kept, self.text, self.cleaning = kept, text, cleaning

    def can_use(self, source: Task) -> bool:
        # The sample does without a file that cannot be read, and scoring reports it.
        return source.current or (source.step is not self.raw and source.state is State.REFUSED)

    def prepare(self) -> None:
        if self.cleaning:
            self.cleaning.prepare()

    def own_files(self) -> Mapping[str, Listing]:
        name, base = self.config.model, self.preparation.base
        if not name or is_on_hub(name, base):
            return {}
        checkpoint = find_checkpoint(name, base)
        files = [
            InputFile(file.name, file, stat, Format("json"))
            for file in (checkpoint.config, *checkpoint.weights)
            if (stat := file.stat())
        ]
        return {f"{self.entry}.model": Listing(files)}

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        hashes = [task.data_version for plan in own_files for task in plan.tasks]
        return {
            "model": hashes or self.config.model,
            **self.config.model_dump(include={*_TRAINING, *_PATCHES, "patch_lengths"}),
            **self.text.named_values(),
            **self._how_to_read,
            "clean": self._clean,
        }

    def defect(self, task: Task) -> str | None:
        return "the trained model is missing" if self.preparation.must_train() else None

    def _trained_files(self) -> list[Location]:
        return [] if self.config.model else [self.preparation.folder / n for n in (PARAMS, STATE)]

    def files_for_users(self, task: Task, receipt: Receipt) -> list[Location]:
        return self._trained_files()

    def warn_of_unused_gpu(self, run: RunContext) -> None:
        def look() -> None:
            ask = partial(unused_gpu, self.config.device)
            if warning := run.pool.for_entropies().submit(ask).result():
                run.note(warning)

        # On this machine, asking costs an import of torch only if there is a GPU.
        if self.config.device == "auto" and (has_gpu() or not isinstance(run.pool, ProcessPool)):
            run.once("unused GPU", look)

    def make(self, task: Task, run: RunContext) -> PreparedModel:
        self.warn_of_unused_gpu(run)
        for file in self.unsound(self._trained_files()):
            file.remove()
        by_file = defaultdict[str, list[Task]](list)
        for source in task.inputs:
            by_file[source.partition or ""].append(source)
        chosen = [by_file[key] for key in sampled_files(by_file, self.config.seed)]
        readable = [tasks for tasks in chosen if all(source.current for source in tasks)]
        if not readable:
            raise RefusedError(next(source.reason for source in chosen[0] if source.failed))
        files = [(tasks[0].file, self.kept.rule_of(tasks)) for tasks in readable if tasks[0].file]
        work = replace(self.preparation, files=files)
        steps = CALIBRATION_STEPS + (self.config.steps if work.must_train() else 0)
        return run.pool.for_entropies().run_alone(work.run, run.begin(self.name, steps, "step"))

    def metadata(self, task: Task) -> Metadata:
        model = task.result(PreparedModel)
        shown: Metadata = {
            "parameters": model.parameters,
            "threshold": round(model.rule.threshold, 4),
            "mean patch size": round(model.mean_patch_size, 3),
            "patches of a sample": Preview(model.sample),
            "path": self.config.model or self.preparation.folder,
        }
        if model.bits_per_byte is not None:
            shown["held-out bits per byte"] = round(model.bits_per_byte, 3)
        return shown

    def warnings(self, plan: Plan) -> list[str]:
        config = self.config
        if not plan.current or config.threshold is not None:
            return []
        mean = plan.tasks[0].result(PreparedModel).mean_patch_size
        missed = (
            f"no threshold gives patches of {config.patch_size:g} bytes; this one gives {mean:.2f}"
        )
        return [missed] if abs(mean / config.patch_size - 1) > 0.02 else []

    def outcome(self, plan: Plan) -> Outcome:
        model = plan.tasks[0].result(PreparedModel)
        line = f"Model: {model.parameters:,} parameters"
        if model.bits_per_byte is not None:
            line += f", {model.bits_per_byte:.2f} bits per byte on held-out text"
        patches = f"Patches: {model.mean_patch_size:.2f} bytes on average, on a sample"
        return Outcome("an entropy model", None, [line, patches])
