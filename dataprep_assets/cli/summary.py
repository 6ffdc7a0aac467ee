"""The end of a build: what was done, what failed, and where the output is."""

from collections import Counter
from collections.abc import Sequence

from dataprep_assets.engine.results import Report
from dataprep_assets.engine.step import Task
from dataprep_assets.report.wording import counted

MOST_LISTED = 20


def summary(report: Report, seconds: float) -> str:
    lines = []
    for done in report.finished:
        lines += [f"note: {done.step.entry}: {text}" for text in done.step.warnings(done.items)]
    if report.built:
        lines.append(f"Built in {seconds:.1f} s: {by_asset(report.built)}")
    elif not report.failed:
        lines.append("Everything is up to date.")
    for done in report.finished:
        if outcome := done.step.outcome(done.items):
            lines.append(f"{done.step.entry}: {outcome}")
    lines += listed("failed", report.failed)
    # Each entry once, though several of its assets may be held back.
    lines += listed("not built", list({item.step.entry: item for item in report.blocked}.values()))
    return "\n".join(lines)


def by_asset(items: Sequence[Task]) -> str:
    return ", ".join(
        f"{step.name} ({counted(count, 'file')})" if step.partitioned else step.name
        for step, count in Counter(item.step for item in items).items()
    )


def listed(label: str, items: Sequence[Task]) -> list[str]:
    lines = [f"{label}: {item.step.name}: {item.reason}" for item in items[:MOST_LISTED]]
    if len(items) > MOST_LISTED:
        lines.append(f"{label}: {len(items) - MOST_LISTED:,} more; --json lists them all")
    return lines


def as_json(items: Sequence[Task]) -> list[dict[str, str | None]]:
    return [
        {"asset": item.step.name, "partition": item.partition}
        | ({"reason": item.reason} if item.reason else {})
        for item in items
    ]


def report_json(report: Report) -> dict[str, object]:
    lists = {"built": report.built, "failed": report.failed, "blocked": report.blocked}
    return {name: as_json(items) for name, items in lists.items()}
