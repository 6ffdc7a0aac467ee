"""The asset `<name>/train_plan`, which checks and plans a mistral-finetune run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.listing.patterns import may_match
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.maintain.removed import FolderPerEntry
from dataprep_assets.engine.model.damage import Findings
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plan, RunContext, Task
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.errors import DamagedError, RefusedError, SettingsError
from dataprep_assets.instruct.plan.schedule import TrainingPlan, check_and_plan
from dataprep_assets.instruct.plan.train_config import TrainConfig, identify
from dataprep_assets.instruct.sources import Source
from dataprep_assets.instruct.step import Validated
from dataprep_assets.instruct.templates.source import ChatModel, chat_model
from dataprep_assets.instruct.validate.examine import ValidationOptions
from dataprep_assets.instruct.validate.validation import FileReport, validate
from dataprep_assets.project.instruct import TemplateSettings
from dataprep_assets.project.load import read_yaml
from dataprep_assets.project.settings import FinetuneSettings
from dataprep_assets.report.metadata import Metadata, Outcome, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.locate import locate

_CONFIG_KEYS = {
    "data",
    "model_id_or_path",
    "run_dir",
    "seq_len",
    "batch_size",
    "max_steps",
    "num_microbatches",
}


@dataclass(frozen=True)
class _PlanResult:
    plan: TrainingPlan
    warnings: dict[str, int]


class TrainPlan(FanInStep):
    kind = PublishingKind(
        "train_plan",
        version=1,
        description="Tokens, epochs and time for each dataset of a mistral-finetune configuration: "
        "as configured, for three epochs, and as the trainer will really see them.",
        upstream=("validated",),
        find_removed=FolderPerEntry("finetunes"),
        published=(r"finetunes/\w+/train_stats\.json",),
    )
    has_own_files = True

    def __init__(
        self,
        entry: str,
        settings: FinetuneSettings,
        sets: Sequence[Validated],
        base: str,
        layout: Layout,
    ) -> None:
        self._finetune, self._base = settings, base
        self._file = layout.root / "finetunes" / entry / "train_stats.json"
        try:
            paths = [locate(source.path, base) for source in self._config().listed_sources([])]
        except (SettingsError, OSError):
            paths = []  # Planning reports the error, so the rest of the project still loads.
        upstream = [
            step
            for step in sets
            if any(
                step.folder == path
                or step.folder.holds(path)
                or may_match(step.config.files, base, path)
                for path in paths
            )
        ]
        published = layout.root / "instruct"
        self._orphan_paths = [
            path
            for path in paths
            if published.holds(path) and not any(s.folder.holds(path / "_") for s in sets)
        ]
        super().__init__(entry, upstream, layout)

    def _config(self) -> TrainConfig:
        return read_yaml(locate(self._finetune.train_yaml, self._base), TrainConfig)

    def _model(self, name: str) -> ChatModel:
        """Return a model, with the template of an instruct set upstream that has its tokenizer."""
        sets = (step for step in self.upstream if isinstance(step, Validated))
        settings = next(
            (step.config for step in sets if step.model().name == name), TemplateSettings()
        )
        return chat_model(name, settings, self._base, self.layout.tokenizers)

    def own_files(self) -> Mapping[str, Listing]:
        if self._orphan_paths:
            raise SettingsError(f"no instruct set writes {self._orphan_paths[0].shown()} any more.")
        sources = self._config().sources(self._base)
        return {self.entry: Listing([file for source in sources for file in source.files])}

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        config, finetune = self._config(), self._finetune
        model = identify(config.model_id_or_path, self._base)
        name = finetune.tokenizer or model.tokenizer
        return {
            "train_yaml": config.model_dump(include=_CONFIG_KEYS),
            "model": {"name": model.name, "speed": model.speed, "uses_tekken": model.uses_tekken},
            "gpus": finetune.gpus,
            "tokens_per_second": finetune.tokens_per_second,
            **(self._model(name).named_values() if name else {"tokenizer": None}),
            "files": {task.partition: task.data_version for task in own_files[0].tasks},
            "_file_order": [task.partition for task in own_files[0].tasks],
        }

    def defect(self, task: Task) -> str | None:
        wanted = task.result(_PlanResult).plan.to_json()
        same = self._file.stat() and self._file.read() == wanted
        return None if same else f"{self._file.name} is missing, or from another version"

    def read_back(self, plan: Plan, pool: Pool) -> Findings:
        (task,) = plan.tasks
        if not task.cache_entry or not task.cache.done or task.current or task.damaged:
            return Findings()
        # The file is small, so planning has compared all of it with the receipt.
        others = [receipt.result_as(_PlanResult).plan.to_json() for receipt in self.receipts()]
        if self._file.stat() and self._file.read() in others:
            return Findings(1)
        return Findings(1, [DamagedError(self._file.url, "it is missing, or is no plan of ours")])

    def make(self, task: Task, run: RunContext) -> _PlanResult:
        def check(
            sources: Sequence[Source], name: str, options: ValidationOptions
        ) -> list[FileReport]:
            chosen = self._model(name)
            scratch = run.scratch / self.name / chosen.tokenizer.vocabulary.fingerprint
            return validate(sources, chosen, options, run.pool, scratch, begin)

        def begin(total: int) -> Advance:
            return run.begin(self.name, total, "B")

        config, finetune = self._config(), self._finetune
        model, sources = identify(config.model_id_or_path, self._base), config.sources(self._base)
        options = ValidationOptions(seq_len=config.seq_len)
        reports, plan = check_and_plan(
            config, sources, model, finetune, finetune.tokenizer, options, check
        )
        warnings: Counter[str] = Counter()
        for report in reports:
            for finding in report.findings():
                if finding.severity == "fault":
                    where = ":".join(map(str, filter(None, [report.file.key, finding.line])))
                    raise RefusedError(
                        f"{where}: {finding.message}. `dataprep validate --train_yaml "
                        f"{finetune.train_yaml}` lists all faults. To train on only the valid "
                        "conversations, name an instruct set's conversations folder there."
                    )
                warnings[finding.rule] += 1
        assert plan
        self._file.write(plan.to_json())
        return _PlanResult(plan, dict(warnings))

    def metadata(self, task: Task) -> Metadata:
        planned = task.result(_PlanResult)
        plan = planned.plan
        shown: Metadata = {
            "eta": plan.expected.eta or "unknown",
            "epochs": float(plan.expected.epochs),
            "tokens": plan.expected.data_tokens,
            "plans": Table(plan.rows()),
            "datasets": Table(plan.dataset_rows()),
            "path": self._file,
        }
        return shown | ({"notes": " ".join(notes)} if (notes := _notes(planned)) else {})

    def warnings(self, plan: Plan) -> list[str]:
        built = [task for task in plan.current if task.tried]
        return [note for task in built for note in _notes(task.result(_PlanResult))]

    def outcome(self, plan: Plan) -> Outcome:
        planned = plan.tasks[0].result(_PlanResult).plan
        steps, epochs = counted(planned.expected.max_steps, "step"), planned.expected.epochs
        eta = f", and would train in about {planned.expected.eta}" if planned.expected.eta else ""
        three = f"Three epochs take {counted(planned.recommended.max_steps, 'step')}."
        return Outcome(f"a plan of {steps}", self._file, [f"That is {epochs} epochs{eta}. {three}"])


def _notes(planned: _PlanResult) -> list[str]:
    listed = ", ".join(f"{rule} ({count:,})" for rule, count in sorted(planned.warnings.items()))
    return planned.plan.notes + (
        [f"its data has warnings: {listed}. `dataprep validate` gives the lines"] if listed else []
    )
