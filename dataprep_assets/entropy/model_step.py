"""`<corpus>/entropy_model`."""

from collections.abc import Sequence
from dataclasses import replace

from dataprep_assets.corpus.step import Raw
from dataprep_assets.corpus.text import TextRule
from dataprep_assets.engine.fan_in import FanIn
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import RunContext, State, Task
from dataprep_assets.entropy.checkpoint_files import find_checkpoint, is_on_hub
from dataprep_assets.entropy.preparation import CALIBRATION_STEPS, ModelPreparation
from dataprep_assets.entropy.results import PreparedModel
from dataprep_assets.project.settings import EntropySettings
from dataprep_assets.report.metadata import Metadata, Preview
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Format, InputFile, Listing


class EntropyModel(FanIn):
    kind = "entropy_model"
    description = (
        "The byte model that scores the corpus, given or trained on a sample, and its patch "
        "threshold. It is made once: a changed input file does not change it."
    )
    follows_inputs, reads_files = False, True

    def __init__(
        self, raw: Raw, settings: EntropySettings, text: TextRule, base: str, layout: Layout
    ) -> None:
        super().__init__(raw.entry, [raw], layout.shelf(self.kind))
        recipe = fingerprint(settings.dim, settings.layers, settings.steps, settings.seed, text)
        folder = layout.root / "models" / raw.entry / recipe[:16]
        self.task = ModelPreparation(settings, [], text, base, folder)
        self._layout = layout

    def settings_version(self) -> str:
        given, base = self.task.settings, self.task.base
        model: object = given.model or self.task.folder.name
        if given.model and not is_on_hub(given.model, base):
            found = find_checkpoint(given.model, base)
            files = [
                InputFile(file.name, file, stat, Format("json"))
                for file in (found.config, *found.weights)
                if (stat := file.stat())
            ]
            contents = Raw(
                f"{self.entry}.model", lambda: Listing(files, []), self._layout
            ).versions()
            model = [item.version for item in contents]
        rule = [given.threshold, given.monotonicity, given.threshold_add, given.max_patch_length]
        return fingerprint(
            model, rule, given.patch_size, given.patch_lengths, given.seed, self.task.text
        )

    def defect(self, item: Task) -> str | None:
        return "the trained model is missing" if self.task.must_train() else None

    def make(self, inputs: Sequence[Task], run: RunContext, work: str) -> PreparedModel:
        task = replace(self.task, files=[item.file for item in inputs if item.file])
        advance = run.begin(
            self.name, task.settings.steps * task.must_train() + CALIBRATION_STEPS, "step"
        )
        return run.pool.for_entropies().run_alone(task.run, advance)

    def facts(self, item: Task) -> Metadata:
        model = item.receipt().result_as(PreparedModel)
        facts: Metadata = {
            "parameters": model.parameters,
            "threshold": model.rule.threshold,
            "mean patch size": round(model.mean_patch_size, 3),
            "patches of a sample": Preview(model.sample),
            "path": self.task.settings.model or self.task.folder,
        }
        if model.bits_per_byte is not None:
            facts["held-out bits per byte"] = round(model.bits_per_byte, 3)
        return facts

    def warnings(self, items: Sequence[Task]) -> list[str]:
        given = self.task.settings
        if items[0].state is not State.CURRENT or given.threshold is not None:
            return []
        mean = items[0].receipt().result_as(PreparedModel).mean_patch_size
        missed = (
            f"no threshold gives patches of {given.patch_size:g} bytes; this one gives {mean:.2f}"
        )
        return [missed] if abs(mean / given.patch_size - 1) > 0.02 else []

    def outcome(self, items: Sequence[Task]) -> str | None:
        if items[0].state is not State.CURRENT:
            return None
        model = items[0].receipt().result_as(PreparedModel)
        line = f"entropy model of {model.parameters:,} parameters"
        if model.bits_per_byte is not None:
            line += f", {model.bits_per_byte:.2f} bits per byte on held-out text"
        return f"{line}; patches of {model.mean_patch_size:.2f} bytes on a sample"
