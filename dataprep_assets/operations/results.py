"""What the operations' results share: the state of a task, and lines on failures and warnings."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar, overload

from dataprep_assets.engine.model.step import Plan, ProjectWarning, Task
from dataprep_assets.engine.plan.status import same_failures
from dataprep_assets.errors import one_line
from dataprep_assets.report.escapes import harmless
from dataprep_assets.report.wording import counted, some_of

T = TypeVar("T")
MAX_LISTED = 20


@dataclass(frozen=True)
class TaskState:
    """One file of an asset, or an asset without partitions."""

    asset: str
    partition: str | None
    reason: str | None
    """Why it is not current."""


def states_of(tasks: Iterable[Task]) -> tuple[TaskState, ...]:
    return tuple(TaskState(task.step.name, task.partition, task.reason or None) for task in tasks)


@dataclass(frozen=True, repr=False)
class Results(Sequence[T]):
    """A list of results, with what the user should know about it."""

    items: tuple[T, ...]
    notes: tuple[str, ...]

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        return self.items[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        lines = [repr(item) for item in self.items[:MAX_LISTED]]
        lines += [f"and {len(self) - MAX_LISTED:,} more"] if len(self) > MAX_LISTED else []
        return outline(f"{type(self).__name__}: {len(self):,}", [*lines, *self.notes])


def outline(title: str, lines: Iterable[str]) -> str:
    """Return a result's repr: a title, and indented lines that hold no control characters."""
    return harmless("\n  ".join([title, *(line.replace("\n", "\n  ") for line in lines)]))


def note_lines(plan: Plan, shown: Sequence[str]) -> list[str]:
    """Return a step's warnings as lines, without those that are already shown."""
    lines = [
        f"note: {text}" if isinstance(text, ProjectWarning) else f"note: {plan.step.entry}: {text}"
        for text in plan.step.warnings(plan)
    ]
    return [line for line in map(one_line, lines) if line not in shown]


def listed(label: str, tasks: Sequence[Task]) -> list[str]:
    """Return a line for each distinct failure, with the other files that failed the same way."""
    lines = []
    for first, *others in (groups := same_failures(tasks))[:MAX_LISTED]:
        # Further lines are indented, so that a user's text cannot be mistaken for our messages.
        line = f"{label}: {first.step.name}: {first.reason}".replace("\n", "\n  ")
        names = some_of([task.partition or "" for task in others], 3)
        more = f". The same in {counted(len(others), 'more file')}: {names}"
        head, newline, rest = line.partition("\n")
        lines.append(head.removesuffix(".") + more + newline + rest if others else line)
        if first.traceback and os.getenv("DATAPREP_DEBUG"):
            lines.append(first.traceback)
    if len(groups) > MAX_LISTED:
        lines.append(f"{label}: {len(groups) - MAX_LISTED:,} more; --json lists them all")
    return lines
