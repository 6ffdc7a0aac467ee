"""Shows what `dataprep validate` found."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping

from dataprep_assets.cli.output import harmless, say, table
from dataprep_assets.errors import one_line
from dataprep_assets.instruct.convert.preferences import NOUNS
from dataprep_assets.instruct.findings import ADVICE, Finding, Severity
from dataprep_assets.instruct.plan.schedule import TrainingPlan
from dataprep_assets.instruct.validate.results import extra_rows_notes, ignored_note
from dataprep_assets.instruct.validate.validation import FileReport
from dataprep_assets.report.wording import counted

PLACES_SHOWN = 3

_HEADINGS = {"repair": "Repairs", "warning": "Warnings", "fault": "Faults"}


def place(report: FileReport, finding: Finding) -> str:
    return f"{report.file.key}:{finding.line}" if finding.line else report.file.key


def show(reports: list[FileReport]) -> None:
    if preview := next((r.result.preview for r in reports if r.result.preview), None):
        _show_preview(preview)
    counts: Counter[tuple[Severity, str]] = Counter()
    places = defaultdict(list)
    for report in reports:
        for finding in report.findings():
            group = (finding.severity, finding.rule)
            counts[group] += 1
            if counts[group] <= PLACES_SHOWN:
                places[group].append(one_line(f"    {place(report, finding)}: {finding.message}"))
    for severity, heading in _HEADINGS.items():
        groups = [(group, count) for group, count in counts.most_common() if group[0] == severity]
        if groups:
            say(f"\n{heading}")
        for group, count in groups:
            say("\n".join([f"  {group[1]} ({count:,})", *places[group]]))
            if advice := ADVICE.get(group[1]):
                say(f"    To mend: {advice.replace('Repair ', '--repair ')}")
    say("\n" + table([_row(report) for report in reports]))
    results = [report.result for report in reports]
    kinds = sum((Counter(result.preferences) for result in results), Counter[str]())
    notes = [
        f"{counted(count, NOUNS[kind])} among the valid records" for kind, count in kinds.items()
    ]
    notes += [f"the conversations are laid out {note}" for note in extra_rows_notes(results)]
    for note in filter(None, [*notes, ignored_note(results)]):
        say(f"note: {note}")
    faults = sum(count for (severity, _), count in counts.items() if severity == "fault")
    say(f"\n{counted(faults, 'fault')}. --json lists them all." if faults else "\nNo faults.")


def _row(report: FileReport) -> dict[str, str | int]:
    result = report.result
    counts = {"valid": result.valid, "invalid": report.invalid, "tokens": result.tokens}
    lengths = {name: result.percentiles.get(name, 0) for name in ("p50", "p90", "p99", "max")}
    return {"file": report.file.key, **counts, "trained": result.trained_tokens, **lengths}


def _show_preview(parts: list[tuple[str, bool]]) -> None:
    coloured = sys.stderr.isatty() and not os.getenv("NO_COLOR")
    say(f"The first sample. {'Green is' if coloured else 'Lines with + are'} trained:")
    for text, trained in parts:
        for line in harmless(text).split("\n"):
            styled = f"  \x1b[{32 if trained else 2}m{line}\x1b[0m"
            print(styled if coloured else f"{'+' if trained else ' '} {line}", file=sys.stderr)


def show_plan(plan: TrainingPlan) -> None:
    say("\n".join(["", table(plan.rows()), "", table(plan.dataset_rows()), "", *plan.notes]))


def as_json(reports: list[FileReport], copies: Mapping[str, str]) -> dict[str, object]:
    files = {
        report.file.key: {
            "valid": report.result.valid,
            "invalid": report.invalid,
            "tokens": report.result.tokens,
            "trained_tokens": report.result.trained_tokens,
            "lengths": report.result.percentiles,
            **{kind: report.result.preferences.get(kind, 0) for kind in NOUNS},
            "ignored_keys": report.result.ignored_keys,
            "copy": copies.get(report.file.key),
        }
        for report in reports
    }
    findings: dict[str, list[dict[str, object]]] = {f"{severity}s": [] for severity in _HEADINGS}
    for report in reports:
        for finding in report.findings():
            fields = {key: value for key, value in vars(finding).items() if key != "severity"}
            findings[f"{finding.severity}s"].append({"file": report.file.key, **fields})
    return {"files": files, **findings}
