"""`<name>/train_plan`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.corpus.files import may_match
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.fan_in import FanIn
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import RunContext, State, Task
from dataprep_assets.errors import RefusedError, SettingsError
from dataprep_assets.instruct.examine import Options
from dataprep_assets.instruct.plan import Plan, check_and_plan
from dataprep_assets.instruct.sources import Source
from dataprep_assets.instruct.step import Validated
from dataprep_assets.instruct.train_config import TrainConfig, identify
from dataprep_assets.instruct.validation import FileReport, validate
from dataprep_assets.project.load import read_yaml
from dataprep_assets.project.settings import FinetuneSettings, TokenizerSettings
from dataprep_assets.report.metadata import Metadata, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.tokens.resolve import resolve
from dataprep_assets.tokens.spec import Tokenizer


@dataclass(frozen=True)
class _Planned:
    plan: Plan
    warnings: dict[str, int]


class TrainPlan(FanIn):
    kind = "train_plan"
    reads_files = True
    description = (
        "Tokens, epochs and time for each dataset of a mistral-finetune configuration: as "
        "configured, for three epochs, and as the trainer will really see them."
    )

    def __init__(
        self,
        entry: str,
        settings: FinetuneSettings,
        sets: Sequence[Validated],
        base: str,
        layout: Layout,
    ) -> None:
        self._settings, self._base, self._layout = settings, base, layout
        self._file = layout.root / "finetunes" / entry / "train_stats.json"
        try:
            named = [locate(source.path, base) for source in self._config().named([])]
        except (SettingsError, OSError):
            named = []  # The survey reports it, and the rest of the project still loads.
        upstream = [
            one
            for one in sets
            if any(
                one.folder == path or one.folder.holds(path) or may_match(one.patterns, base, path)
                for path in named
            )
        ]
        published = layout.root / "instruct"
        self._orphans = [
            path
            for path in named
            if published.holds(path) and not any(s.folder.holds(path / "_") for s in sets)
        ]
        super().__init__(entry, upstream, layout.shelf(self.kind))

    def _config(self) -> TrainConfig:
        return read_yaml(locate(self._settings.train_yaml, self._base), TrainConfig)

    def _tokenizer(self, name: str) -> Tokenizer:
        return resolve(TokenizerSettings(name=name), self._base, self._layout.tokenizers)

    def settings_version(self) -> str:
        if self._orphans:
            raise SettingsError(f"no instruct set writes {self._orphans[0].shown()} any more.")
        config, given = self._config(), self._settings
        files: list[InputFile] = [f for s in config.sources(self._base) for f in s.files]
        theirs = [file for file in files if not self._layout.root.holds(file.location)]
        self.changed = max((file.stat.changed for file in theirs), default=0)
        contents = Raw(self.entry, lambda: Listing(files, []), self._layout).versions()
        return fingerprint(
            config.model_dump(),
            identify(config.model_id_or_path, self._base),
            [given.gpus, given.tokens_per_second],
            given.tokenizer and self._tokenizer(given.tokenizer).vocabulary.fingerprint,
            [(item.partition, item.version) for item in contents],
        )

    def defect(self, item: Task) -> str | None:
        wanted = item.receipt().result_as(_Planned).plan.to_json()
        same = self._file.stat() and self._file.read() == wanted
        return None if same else f"{self._file.name} is missing, or from another version"

    def make(self, inputs: Sequence[Task], run: RunContext, work: str) -> _Planned:
        def check(sources: Sequence[Source], name: str, options: Options) -> list[FileReport]:
            tokenizer = self._tokenizer(name)
            scratch = run.scratch / self.name / tokenizer.vocabulary.fingerprint
            return validate(
                sources,
                tokenizer,
                options,
                run.pool,
                scratch,
                lambda n: run.begin(self.name, n, "B"),
            )

        config, given = self._config(), self._settings
        model, sources = identify(config.model_id_or_path, self._base), config.sources(self._base)
        options = Options(seq_len=config.seq_len)
        reports, plan = check_and_plan(
            config, sources, model, given, given.tokenizer, options, check
        )
        warnings: Counter[str] = Counter()
        for report in reports:
            for finding in report.findings():
                if finding.severity == "fault":
                    where = ":".join(map(str, filter(None, [report.file.key, finding.line])))
                    raise RefusedError(
                        f"{where}: {finding.message}. `dataprep validate --train_yaml "
                        f"{given.train_yaml}` lists all faults. To train on only the valid "
                        "conversations, name an instruct set's conversations folder there."
                    )
                warnings[finding.rule] += 1
        assert plan
        self._file.write(plan.to_json())
        return _Planned(plan, dict(warnings))

    def facts(self, item: Task) -> Metadata:
        planned = item.receipt().result_as(_Planned)
        plan = planned.plan
        facts: Metadata = {
            "eta": plan.expected.eta or "unknown",
            "epochs": float(plan.expected.epochs),
            "tokens": plan.expected.data_tokens,
            "plans": Table(plan.rows()),
            "datasets": Table(plan.dataset_rows()),
            "path": self._file,
        }
        return facts | ({"notes": " ".join(notes)} if (notes := _notes(planned)) else {})

    def warnings(self, items: Sequence[Task]) -> list[str]:
        current = [item for item in items if item.state is State.CURRENT and item.tried]
        return [note for item in current for note in _notes(item.receipt().result_as(_Planned))]

    def outcome(self, items: Sequence[Task]) -> str | None:
        if items[0].state is not State.CURRENT:
            return None
        plan = items[0].receipt().result_as(_Planned).plan
        return (
            f"{counted(plan.expected.max_steps, 'step')} are {plan.expected.epochs} epochs, ETA "
            f"{plan.expected.eta or 'unknown'}; three epochs take "
            f"{counted(plan.recommended.max_steps, 'step')}\n  {self._file.shown()}"
        )


def _notes(planned: _Planned) -> list[str]:
    listed = ", ".join(f"{rule} ({count:,})" for rule, count in sorted(planned.warnings.items()))
    return planned.plan.notes + ([f"Warnings: {listed}."] if listed else [])
