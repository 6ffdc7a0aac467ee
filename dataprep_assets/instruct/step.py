"""The asset `<set>/validated`, which validates and encodes each file of an instruct set."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import numpy as np

from dataprep_assets.corpus.documents.rejects import REJECTS_CHECK, first_rejects
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.corpus.listing.names import output_stem
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.maintain.removed import RecordedCopies
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plan, RunContext, Task, summed
from dataprep_assets.engine.plan.publishing import Publisher
from dataprep_assets.instruct.conversation_text import ConversationText
from dataprep_assets.instruct.convert.preferences import LABELLED, NOUNS, PAIRS
from dataprep_assets.instruct.findings import ADVICE
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.examine import SWITCHED_OFF, ValidationOptions
from dataprep_assets.instruct.validate.job import ValidateJob
from dataprep_assets.instruct.validate.results import (
    UNTRAINED,
    ValidatedFile,
    extra_rows_notes,
    ignored_note,
    read_findings,
    read_hashes,
)
from dataprep_assets.project.instruct import InstructSettings
from dataprep_assets.report.metadata import Marked, Metadata, Outcome, Row, Table, length_histogram
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.source_step import FileContents, SourceStep
from dataprep_assets.tokens.token_file import TRAINED, TokenFile
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_SHOWN_FOR_EACH_RULE, _SEARCHED_FINDINGS = 3, 10_000


def _folder_of(layout: Layout, entry: str) -> Location:
    return layout.root / "instruct" / entry


class Validated(SourceStep):
    kind = PublishingKind(
        "validated",
        version=4,
        description="Each file's valid conversations, as JSONL and as Parquet with token ids "
        "and loss masks, its preference data, and a table of its faults, warnings and repairs.",
        upstream=("raw",),
        outputs=(
            UNTRAINED,
            "tokens",
            "conversations",
            PAIRS,
            LABELLED,
            "ids",
            "faults",
            "findings",
            "hashes",
        ),
        drops=DropSpec({UNTRAINED: "Nothing in it is trained"}),
        checks=REJECTS_CHECK,
        find_removed=RecordedCopies("validated", _folder_of),
        published=(r"instruct/\w+/(conversations|tokens|pairs|labelled|faults)/.*",),
    )

    def __init__(self, raw: Raw, config: InstructSettings, model: Callable[[], ChatModel]) -> None:
        super().__init__([raw], raw.layout, "instruct", config.max_rejected)
        self.raw, self.rule, self.config, self.model = raw, ConversationText(), config, model
        self.folder = _folder_of(raw.layout, raw.entry)
        self.publisher = Publisher(self, self.folder, self._copies, optional=(PAIRS, LABELLED))

    def tokenizer(self) -> Tokenizer:
        return self.model().tokenizer

    def prepare(self) -> None:
        template_of(self.model())

    def shared_files(self) -> list[Location]:
        return [
            tokenizer.file
            for tokenizer in (self.tokenizer(), self.model().passed_over)
            if tokenizer
        ]

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {
            **self.model().named_values(),
            "tokenizer's name": self.model().shown_name,
            "repair": self.config.repair,
            "seq_len": self.config.seq_len,
            "train_on_chosen": self.config.train_on_chosen or None,
            "marks": self.config.marks or None,
        }

    def job(self, task: Task, run: RunContext) -> ValidateJob:
        chosen = self.config.model_dump(include={"repair", "seq_len", "train_on_chosen", "marks"})
        return ValidateJob(self.model(), ValidationOptions(convert=True, **chosen), tables=True)

    def _copies(self, key: str, passed: bool) -> Mapping[str, str]:
        """Map each path that a file is published under to the cached output that goes there."""
        name = output_stem(key)
        data = {f"conversations/{name}.jsonl": "conversations", f"tokens/{name}.parquet": "ids"}
        preferences = {f"{kind}/{name}.jsonl": kind for kind in (PAIRS, LABELLED)}
        faults = {f"faults/{name}.parquet": "faults"}
        return data | faults | preferences if passed else faults

    def token_file(self, task: Task, tokens: int, documents: int) -> TokenFile:
        return TokenFile(task.cache.file("tokens"), TRAINED.itemsize, tokens, documents)

    def contents(self, receipt: Receipt) -> FileContents:
        file = receipt.result_as(ValidatedFile)
        switched_off = file.findings.get(f"repair {SWITCHED_OFF}", 0)
        skipped = {
            "preference record": file.valid - file.conversations,
            "switched-off record": switched_off,
            "emptied conversation": receipt.records - receipt.rejected - file.valid - switched_off,
        }
        counts = receipt.rejected + file.conversations, 0, file.table_rows, file.table_tokens
        some, further = +Counter(skipped), file.table_rows - file.conversations
        return FileContents(file.digest, *counts, file.table_lengths, dict(some), further)

    def tags(self, key: str) -> tuple[dict[str, str], tuple[str, ...]]:
        return {"corpus": self.entry}, ()

    def described(self) -> dict[str, object]:
        own = self.model().named_values() | {"tokenizer": self.model().shown_name}
        own |= self.config.model_dump(include={"repair", "train_on_chosen"})
        own |= {"marks": self.config.marks} if self.config.marks else {}
        return {name: value or None for name, value in own.items()}

    def metadata(self, task: Task) -> Metadata:
        receipt = task.cache.receipt()
        file = receipt.result_as(ValidatedFile)
        paths = {
            of: self.folder / at for at, of in self._copies(task.partition or "", True).items()
        }
        percentiles = ", ".join(f"{name} {n:,}" for name, n in file.percentiles.items())
        shown: Metadata = {
            "conversations": file.conversations,
            "rows": file.table_rows,
            "tokens": file.tokens,
            "trained tokens": file.trained_tokens,
            "tokens per second": receipt.per_second(file.tokens),
            "path": paths["conversations"],
            "token ids": paths["ids"],
            "faults table": paths["faults"],
            **file.preferences,
            **{f"{kind} path": paths[kind] for kind in file.preferences},
            "length percentiles": percentiles,
            "first conversation (+ is trained)": Marked(file.preview),
            "conversation lengths": length_histogram(file.lengths),
        }
        if file.ignored_keys:
            shown["ignored keys"] = ignored_note([file])
        if file.findings:
            shown["findings"] = Table([{"rule": r, "records": n} for r, n in file.findings.items()])
        return shown | self.record_counts(task) | _first_remarks(task)

    def bad_records(self, task: Task) -> Metadata:
        file = file_name(task.partition or "")
        rows: list[Row] = [
            {
                "file": file,
                "line": reject.line,
                "reason": reject.reason,
                "advice": ADVICE.get(reject.rule or "not_json", ""),
            }
            for reject in first_rejects(task.cache)
        ]
        return {"first faults": Table(rows)} if rows else {}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        fields = {
            "conversations": "conversations",
            "tokens": "tokens",
            "trained tokens": "trained_tokens",
        }
        return {**summed(tasks, fields), **super().totals(tasks)}

    def warnings(self, plan: Plan) -> list[str]:
        notes = super().warnings(plan)
        if not any(task.tried for task in plan.tasks):
            return notes
        counts: Counter[str] = Counter()
        files = [task.result(ValidatedFile) for task in plan.current]
        if self.model().passed_over:
            notes.append(
                f"its ids are {self.model().name}'s, since the project's tokenizer has no chat "
                f"template. Set instruct.{self.entry}.tokenizer to the model that you will train"
            )
        notes += filter(None, [*template_of(self.model()).notes, ignored_note(files)])
        for task in plan.current:
            for finding, count in task.result(ValidatedFile).findings.items():
                if not finding.startswith("fault"):
                    counts[finding.removeprefix("repair ")] += count
        hashes = [read_hashes(task.cache.checked("hashes"))["hash"] for task in plan.current]
        if hashes and (copies := sum(map(len, hashes)) - len(np.unique(np.concatenate(hashes)))):
            repeated = counted(copies, "conversation")
            notes.append(f"{repeated} also in another file; `dataprep validate` says where")
        listed = ", ".join(f"{rule} ({count:,})" for rule, count in sorted(counts.items()))
        where = (self.folder / "faults").shown()
        return [*notes, f"warnings and changes: {listed}; see {where}"] if counts else notes

    def outcome(self, plan: Plan) -> Outcome:
        files = [task.result(ValidatedFile) for task in plan.current]
        lines = [
            f"{counted(sum(file.tokens for file in files), 'token')}, "
            f"{sum(file.trained_tokens for file in files):,} of them trained",
            *extra_rows_notes(files),
            f"Tokenizer: {self.tokenizer().control_tokens}",
        ]
        preferences = sum((Counter(file.preferences) for file in files), Counter[str]())
        for kind, count in preferences.items():
            lines.append(
                f"{counted(count, NOUNS[kind])} for TRL, in {(self.folder / kind).shown()}"
            )
        what = counted(sum(file.conversations for file in files), "valid conversation")
        return Outcome(what, self.folder, lines)


def _first_remarks(task: Task) -> Metadata:
    """Return the first few of a file's warnings and repairs under each rule."""
    rows: list[Row] = []
    shown: Counter[str] = Counter()
    for finding in islice(read_findings(task.cache.checked("findings")), _SEARCHED_FINDINGS):
        if finding.severity != "fault" and shown[finding.rule] < _SHOWN_FOR_EACH_RULE:
            shown[finding.rule] += 1
            rows.append(
                {"line": finding.line or 0, "kind": finding.severity, "message": finding.message}
            )
    return {"first warnings and repairs": Table(rows)} if rows else {}
