"""What is stored of one file's documents, for a dataset's SQL to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.fields.step import field_files
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.rules.base import RuleInputs
from dataprep_assets.score.step import ScoreFile, score_files
from dataprep_assets.storage.columns import Lines


@dataclass(frozen=True)
class StoredColumns:
    file: SourceFile
    fields: FieldFile | None
    signals: SignalFile | None
    scores: Mapping[str, ScoreFile]

    @property
    def measured(self) -> list[str]:
        """Return the names of the signals and the scorers, which hide a record's own fields."""
        return [*(self.signals.settings.signals if self.signals else ()), *self.scores]

    def checked(self) -> "StoredColumns":
        return replace(
            self,
            fields=self.fields and self.fields.checked(),
            signals=self.signals and self.signals.checked(),
            scores={name: file.checked() for name, file in self.scores.items()},
        )

    def measured_columns(self, lines: Lines, names: Sequence[str]) -> dict[str, Any]:
        scores = {name: self.scores[name].column(lines) for name in names if name in self.scores}
        signals = [name for name in names if name not in scores]
        return scores | (self.signals.columns(lines, signals) if self.signals else {})


def stored_columns(inputs: RuleInputs) -> list[StoredColumns]:
    """Return the columns of each of a dataset's files, in order."""
    tasks = inputs.task.inputs
    fields, signals, scores = field_files(tasks), signal_files(tasks), score_files(tasks)
    return [
        StoredColumns(file, fields.get(key), signals.get(key), scores.get(key, {}))
        for file in inputs.files
        for key in [(file.corpus, file.key)]
    ]
