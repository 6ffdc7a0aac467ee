"""The asset `<scorer>/scorer`, which trains a scorer's model or checks the one that is given."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from dataprep_assets.clean.extra import require_extra, version_of
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.clean.rewrite.function_files import FunctionFiles
from dataprep_assets.clean.signals.kept_text import KeptText
from dataprep_assets.corpus.documents.sample import sampled_files
from dataprep_assets.corpus.listing.web_listings import WebListings
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import Plan, RunContext, State, Task
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.errors import SettingsError
from dataprep_assets.project.cleaning import PythonSettings
from dataprep_assets.project.scorers import ScorerSettings
from dataprep_assets.report.metadata import Metadata, Outcome, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.score.functions import (
    FastTextFunction,
    PythonFunction,
    ScoreFunction,
    TransformerFunction,
)
from dataprep_assets.score.model_files import download_classifier, kind_of, list_model
from dataprep_assets.score.training import ScoredExample, TrainingReport, train
from dataprep_assets.storage.fingerprint import fingerprint, fingerprint_file
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate

_MODEL = "model"
_WEAK_AUC = 0.7


@dataclass(frozen=True)
class PreparedScorer:
    digest: str
    """All that the scores depend on, besides the documents and the label."""
    training: TrainingReport | None = None
    sampled: dict[str, str] = field(default_factory=dict)
    """The hash of each file that the sample was drawn from."""


class Scorer(FanInStep):
    kind = Kind(
        "scorer",
        version=1,
        description="The model or the function that scores documents. A classifier that is trained "
        "here stays as it is, until one of the files that its sample came from changes.",
        upstream=("raw", "text", "trimmed", "signals"),
    )
    follows_inputs = False
    has_own_files = True

    def __init__(
        self,
        entry: str,
        config: ScorerSettings,
        sides: Mapping[str, Sequence[KeptText]],
        base: str,
        listings: WebListings,
    ) -> None:
        """Set up the step. `sides` has the `good` and the `bad` corpora, if it trains a model."""
        upstream = [step for texts in sides.values() for text in texts for step in text.steps]
        super().__init__(entry, upstream, listings.layout)
        self.config, self._sides, self._base, self._listings = config, sides, base, listings
        self._setting, self._functions = f"scorers.{entry}", None
        if config.python:
            python = PythonSettings.model_construct(
                functions=(config.python,), depends_on=config.depends_on
            )
            self._functions = FunctionFiles.read(f"{self._setting}.python", python, base)

    @property
    def _model_kind(self) -> str | None:
        return self.config.model and kind_of(self.config.model, self._base)

    def prepare(self) -> None:
        if self._functions:
            self._functions.require_usable()
        if self._sides or self._model_kind == "file":
            require_extra(self._setting)

    def can_use(self, source: Task) -> bool:
        # The sample does without a file that cannot be read, and the dataset reports it.
        return source.current or (not source.step.lists_files and source.state is State.REFUSED)

    def own_files(self) -> Mapping[str, Listing]:
        if not (name := self.config.model) or self._model_kind == "hub":
            return {}
        lister = partial(list_model, f"{self._setting}.model", name, self._base)
        return {f"{self.entry}.model": self._listings.of([_MODEL, name], [name], lister)()}

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        if self._functions:
            return {"python": self._functions.digest[:16]}
        if self.config.model:
            hashes = [task.data_version for plan in own_files for task in plan.tasks]
            return {"model": hashes or self.config.model, "label": self.config.label}
        return {
            **{s: {t.raw.entry: t.named_values() for t in own} for s, own in self._sides.items()},
            "seed": self.config.seed,
            "floret": version_of("floret", self._setting),
        }

    def defect(self, task: Task) -> str | None:
        if task.cache.lacks_an_output():
            return "its model is missing"
        now = {t.label: t.data_version for t in task.inputs if t.step.lists_files and t.current}
        changed = (n for n, old in task.result(PreparedScorer).sampled.items() if now.get(n) != old)
        return next((f"{name}, which its sample is from, has changed" for name in changed), None)

    def make(self, task: Task, run: RunContext) -> PreparedScorer:
        if self._sides:
            return self._train(task, run)
        prepared = PreparedScorer(fingerprint(task.settings))
        if self.config.model and self._model_kind == "hub":
            try:
                prepared = PreparedScorer(os.path.basename(download_classifier(self.config.model)))
            except SettingsError as error:
                problem = f'{self._setting}.model: "{self.config.model}" is no file or folder'
                raise SettingsError(f"{problem}, and {error}.") from None
        function = self._function(task, prepared)
        if isinstance(function, FastTextFunction | TransformerFunction):
            run.pool.for_entropies().submit(function.check).result()
        return prepared

    def _train(self, task: Task, run: RunContext) -> PreparedScorer:
        by_file = defaultdict[tuple[str, str], list[Task]](list)
        for source in task.inputs:
            by_file[source.step.entry, source.partition or ""].append(source)
        files, sampled = [], dict[str, str]()
        for texts in self._sides.values():
            readable = {
                f"{corpus}/{key}": (text, tasks)
                for text in texts
                for (corpus, key), tasks in by_file.items()
                if corpus == text.raw.entry and all(source.current for source in tasks)
            }
            chosen = [readable[name] for name in sampled_files(readable, self.config.seed)]
            files.append([(t[0].file, text.rule_of(t)) for text, t in chosen if t[0].file])
            sampled |= {tasks[0].label: tasks[0].data_version for _, tasks in chosen}
        target, (good, bad) = task.cache.file(_MODEL), files
        work = partial(train, self._setting, good, bad, self.config.seed, target)
        training = run.pool.run_alone(work, run.begin(self.name, 1, "model"))
        return PreparedScorer(fingerprint_file(target), training, sampled)

    def function(self, task: Task) -> ScoreFunction:
        """Return what scores documents, given this step's current task."""
        if self._sides:
            task.cache.checked(_MODEL).check()
        return self._function(task, task.result(PreparedScorer))

    def _function(self, task: Task, prepared: PreparedScorer) -> ScoreFunction:
        name, label, setting = self.config.model, self.config.label, f"{self._setting}.model"
        if self._functions:
            return PythonFunction(self._functions)
        if not name:
            stat = (file := task.cache.file(_MODEL)).stat()
            assert stat
            model = NamedFile(
                setting, prepared.digest, InputFile(_MODEL, file, stat, Format("lines"))
            )
            return FastTextFunction(model, is_trained_here=True)
        if self._model_kind == "file":
            (hashed,) = task.own_files[0].tasks
            assert hashed.file
            return FastTextFunction(
                NamedFile(setting, hashed.data_version, hashed.file), label or ""
            )
        is_on_hub = self._model_kind == "hub"
        place = name if is_on_hub else locate(name, self._base).url
        return TransformerFunction(setting, place, prepared.digest, is_on_hub, label)

    def card_rows(self, task: Task) -> Mapping[str, object]:
        shown = self.config.model_dump(exclude_defaults=True)
        for name in ("model", "python"):
            if name in shown and self._model_kind != "hub" and not shown[name].startswith("hf://"):
                shown[name] = shown[name].rstrip("/").rpartition("/")[2]
        shown.pop("depends_on", None)
        if training := task.result(PreparedScorer).training:
            shown["held-out AUC"] = round(training.auc, 3)
        return {f"scorer {self.entry}": shown}

    def metadata(self, task: Task) -> Metadata:
        prepared = task.result(PreparedScorer)
        if not (training := prepared.training):
            return {
                "source": self.config.model or self.config.python or "",
                "version": prepared.digest,
            }

        def table(examples: Sequence[ScoredExample]) -> Table:
            rows = ((f"{own.score:.4f}", own.side, own.text) for own in examples)
            return Table([dict(zip(("score", "from", "text"), row, strict=True)) for row in rows])

        return {
            "held-out AUC": round(training.auc, 4),
            "held-out documents": training.held_out,
            **{f"{side} documents": count for side, count in training.trained_on.items()},
            "highest scores": table(training.highest),
            "lowest scores": table(training.lowest),
            "path": task.cache.file(_MODEL),
        }

    def warnings(self, plan: Plan) -> list[str]:
        trainings = (task.result(PreparedScorer).training for task in plan.current)
        return [
            f"the held-out AUC is only {training.auc:.2f}, so the scores say little. Choose good "
            "and bad corpora that differ more"
            for training in trainings
            if training and training.auc < _WEAK_AUC
        ]

    def outcome(self, plan: Plan) -> Outcome | None:
        if not (training := plan.tasks[0].result(PreparedScorer).training):
            return None
        sizes = " and ".join(f"{count:,} {side}" for side, count in training.trained_on.items())
        held_out = f"The AUC on {counted(training.held_out, 'other')} is {training.auc:.3f}."
        return Outcome("a fastText classifier", None, [f"Trained on {sizes} documents. {held_out}"])
