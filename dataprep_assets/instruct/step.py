"""The asset `<set>/validated`, which validates and encodes each file of an instruct set."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import numpy as np

from dataprep_assets.corpus.formats.names import output_stem
from dataprep_assets.corpus.keys import file_name
from dataprep_assets.corpus.rejects import REJECTS_CHECK, RejectingStep, first_rejects
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.keys import NamedValues
from dataprep_assets.engine.kind import Kind
from dataprep_assets.engine.publishing import Publisher
from dataprep_assets.engine.released_results import require_lines
from dataprep_assets.engine.removed import FolderPerEntry
from dataprep_assets.engine.step import RunContext
from dataprep_assets.engine.task import Plan, Task, summed
from dataprep_assets.instruct.examine import Options
from dataprep_assets.instruct.findings import ADVICE
from dataprep_assets.instruct.job import ValidateJob
from dataprep_assets.instruct.results import ValidatedFile, read_findings, read_hashes
from dataprep_assets.instruct.templates.mistral import template_of
from dataprep_assets.project.settings import InstructSettings
from dataprep_assets.report.metadata import Marked, Metadata, Row, Table, length_histogram
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.spec import Tokenizer

_SHOWN_FOR_EACH_RULE, _SEARCHED_FINDINGS = 3, 10_000


class Validated(RejectingStep):
    kind = Kind(
        "validated",
        version=1,
        description="Each file's valid conversations, as JSONL for mistral-finetune and as Parquet "
        "with token ids and loss masks, and a table of its faults, warnings and repairs.",
        upstream=("raw",),
        outputs=("conversations", "ids", "faults", "findings", "hashes"),
        checks=REJECTS_CHECK,
        find_removed=FolderPerEntry("instruct"),
        published=(r"instruct/\w+/(conversations|tokens|faults)/.*",),
    )

    def __init__(
        self, raw: Raw, config: InstructSettings, tokenizer: Callable[[], Tokenizer]
    ) -> None:
        super().__init__([raw], raw.layout, "instruct", config.max_rejected)
        self.config, self._tokenizer = config, tokenizer
        self.folder = raw.layout.root / "instruct" / raw.entry
        self.publisher = Publisher(self, self.folder, self._copies)

    def prepare(self) -> None:
        template_of(self._tokenizer())

    def shared_files(self) -> list[Location]:
        return [self._tokenizer().file]

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        tokenizer = self._tokenizer().vocabulary.fingerprint
        return {
            "tokenizer": tokenizer,
            "repair": self.config.repair,
            "seq_len": self.config.seq_len,
        }

    def job(self, task: Task, run: RunContext) -> ValidateJob:
        options = Options(convert=True, repair=self.config.repair, seq_len=self.config.seq_len)
        return ValidateJob(self._tokenizer(), options, tables=True)

    def _copies(self, key: str, passed: bool) -> Mapping[str, str]:
        """Map each path that a file is published under to the cached output that goes there."""
        name = output_stem(key)
        data = {f"conversations/{name}.jsonl": "conversations", f"tokens/{name}.parquet": "ids"}
        return (data if passed else {}) | {f"faults/{name}.parquet": "faults"}

    def released_checksums(self, task: Task) -> dict[str, str]:
        require_lines(
            task.cache.file("findings"), sum(task.result(ValidatedFile).findings.values())
        )
        return {}

    def metadata(self, task: Task) -> Metadata:
        receipt = task.cache.receipt()
        file = receipt.result_as(ValidatedFile)
        paths = [self.folder / path for path in self._copies(task.partition or "", True)]
        percentiles = ", ".join(f"{name} {n:,}" for name, n in file.percentiles.items())
        shown: Metadata = {
            "conversations": file.valid,
            "tokens": file.tokens,
            "trained tokens": file.trained_tokens,
            "tokens per second": receipt.per_second(file.tokens),
            **dict(zip(("path", "token ids", "faults table"), paths, strict=True)),
            "length percentiles": percentiles,
            "first conversation (+ is trained)": Marked(file.preview),
            "conversation lengths": length_histogram(file.lengths),
        }
        if file.findings:
            shown["findings"] = Table([{"rule": r, "records": n} for r, n in file.findings.items()])
        return shown | self.record_counts(task) | _first_remarks(task)

    def bad_records(self, task: Task) -> Metadata:
        file = file_name(task.partition or "")
        rows: list[Row] = [
            {
                "file": file,
                "line": one.line,
                "reason": one.reason,
                "advice": ADVICE.get(one.rule or "not_json", ""),
            }
            for one in first_rejects(task.cache)
        ]
        return {"first faults": Table(rows)} if rows else {}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        fields = {"conversations": "valid", "tokens": "tokens", "trained tokens": "trained_tokens"}
        return {**summed(tasks, fields), **super().totals(tasks)}

    def warnings(self, plan: Plan) -> list[str]:
        notes = super().warnings(plan)
        if not any(task.tried for task in plan.tasks):
            return notes
        counts: Counter[str] = Counter()
        for task in plan.current:
            for finding, count in task.result(ValidatedFile).findings.items():
                if not finding.startswith("fault"):
                    counts[finding.removeprefix("repair ")] += count
        hashes = [read_hashes(task.cache.checked("hashes"))["hash"] for task in plan.current]
        if hashes and (copies := sum(map(len, hashes)) - len(np.unique(np.concatenate(hashes)))):
            found = counted(copies, "conversation")
            notes.append(f"{found} also in another file; `dataprep validate` says where")
        listed = ", ".join(f"{rule} ({count:,})" for rule, count in sorted(counts.items()))
        return [*notes, f"{listed}; see {(self.folder / 'faults').shown()}"] if counts else notes

    def outcome(self, plan: Plan) -> str | None:
        files = [task.result(ValidatedFile) for task in plan.current]
        return (
            f"{counted(sum(file.valid for file in files), 'valid conversation')}, "
            f"{counted(sum(file.tokens for file in files), 'token')}, "
            f"{sum(file.trained_tokens for file in files):,} of them trained\n"
            f"  with {self._tokenizer().control_tokens}\n"
            f"  {self.folder.shown()}"
        )


def _first_remarks(task: Task) -> Metadata:
    """Return the first few of a file's warnings and repairs under each rule."""
    rows: list[Row] = []
    shown: Counter[str] = Counter()
    for one in islice(read_findings(task.cache.checked("findings")), _SEARCHED_FINDINGS):
        if one.severity != "fault" and shown[one.rule] < _SHOWN_FOR_EACH_RULE:
            shown[one.rule] += 1
            rows.append({"line": one.line or 0, "kind": one.severity, "message": one.message})
    return {"first warnings and repairs": Table(rows)} if rows else {}
