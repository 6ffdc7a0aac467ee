"""Words a step's state, in the same way for `dataprep status` and for the check `up_to_date`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Plan, State, Task
from dataprep_assets.report.escapes import harmless
from dataprep_assets.report.metadata import ADVICE, Check, Metadata, Table
from dataprep_assets.report.wording import counted, some_of

UP_TO_DATE = "up_to_date"
UP_TO_DATE_CHECK = {
    UP_TO_DATE: "The asset is current, as `dataprep status` sees it. This warns if the asset is "
    "stale, and fails if it is damaged, has failed, or needs something that has failed."
}

SHOWN_AS = {
    State.CURRENT: "current",
    State.STALE: "stale",
    State.WAITING: "stale",
    State.CRASHED: "failed",
    State.REFUSED: "failed",
    State.BLOCKED: "blocked",
}
_MAX_FAILURES, _MAX_DETAILED = 100, 5


def state_of(tasks: Sequence[Task]) -> str:
    """Say how many of a step's tasks are in each state, as in "7 current, 1 failed"."""
    states = Counter(SHOWN_AS[task.state] for task in tasks)
    if tasks[0].partition is None:
        return next(iter(states))
    if len(states) == 1:
        return f"{counted(len(tasks), 'file')} {next(iter(states))}"
    return ", ".join(f"{count:,} {name}" for name, count in sorted(states.items()))


def reasons_of(tasks: Sequence[Task], failed: str) -> str:
    """Say why tasks are not current. `failed` stands for the long reason of a failed task."""
    reasons: dict[str, list[str]] = {}
    for task in (task for task in tasks if not task.current):
        keys = reasons.setdefault(failed if task.failed else task.reason, [])
        keys.extend([harmless(file_name(task.partition))] if task.partition else [])
    return "; ".join(f"{some_of(keys, 3)}: {why}" if keys else why for why, keys in reasons.items())


def listing_notes(plan: Plan) -> list[str]:
    """Return the warnings about a step's listing, such as on the files that it passed over."""
    return plan.step.warnings(Plan(plan.step, [], listing=plan.listing))


def same_failures(tasks: Iterable[Task]) -> list[list[Task]]:
    """Group the tasks whose reasons differ only in their files' names and in numbers."""
    groups: dict[tuple[str, str], list[Task]] = {}
    for task in tasks:
        reason = task.reason.replace(task.file.location.shown(), "") if task.file else task.reason
        kind = re.sub(r"; see .*|\b\d[\d,]*( records?\b)?", "", reason, flags=re.DOTALL)
        groups.setdefault((task.step.name, kind), []).append(task)
    return list(groups.values())


def failures_behind(tasks: Iterable[Task]) -> list[Task]:
    """Return the tasks that have failed, among these and among all that blocks them."""
    seen = dict.fromkeys(task for task in tasks if task.blocks_others)
    for task in (pending := list(seen)):
        blocking = [source for source in task.inputs if source.blocks_others and source not in seen]
        seen |= dict.fromkeys(blocking)
        pending += blocking
    return [task for task in seen if task.failed]


def failure_metadata(failed: Sequence[Task]) -> Metadata:
    """Return a table of failures, and what the steps say of the first few, merged by label."""
    rows = [
        {"asset": task.step.name, "file": file_name(task.partition or ""), "reason": task.reason}
        for task in failed
    ]
    shown: Metadata = {}
    for task in failed[:_MAX_DETAILED]:
        for label, value in task.step.failure_metadata(task).items():
            before = shown.setdefault(label, value)
            if isinstance(before, Table) and isinstance(value, Table) and before is not value:
                shown[label] = Table(
                    [*before.rows, *(r for r in value.rows if r not in before.rows)]
                )
    return shown | {"failures": Table(rows[:_MAX_FAILURES])}


def up_to_date(plan: Plan) -> Check:
    state, reasons = state_of(plan.tasks), reasons_of(plan.tasks, "failed")
    if len(plan.current) == len(plan.tasks):
        return Check(UP_TO_DATE, True, state)
    if failed := failures_behind(plan.tasks):
        blocked = "" if failed[0].step is plan.step else f"{reasons}. "
        summary = f"{state}: {blocked}{failed[0].reason}"
        return Check(UP_TO_DATE, False, summary, failure_metadata(failed))
    damaged = any(task.damaged for task in plan.tasks)
    advice: Metadata = {ADVICE: "Materialize it, unless the sensor or the schedule is about to."}
    return Check(UP_TO_DATE, False, f"{state}: {reasons}", advice, only_warns=not damaged)
