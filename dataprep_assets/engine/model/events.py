"""The events of an update. A task that has settled is an event too."""

from dataclasses import dataclass

from dataprep_assets.engine.model.task import Plan, Task
from dataprep_assets.engine.plan.survey import Request


@dataclass(frozen=True)
class Planned:
    """A step's tasks before its work."""

    plan: Plan
    request: Request
    """What is asked of this step. A fan-in downstream widens the run's request to all files."""


@dataclass(frozen=True)
class Started:
    """A task that was handed to the workers. The task itself follows once it has settled."""

    task: Task


@dataclass(frozen=True)
class Finished:
    """A step's tasks after its work, including those outside the request."""

    plan: Plan


@dataclass(frozen=True)
class Mending:
    """Says which damaged file is being made again."""

    note: str


@dataclass(frozen=True)
class Note:
    """Something that the user should know now, not only when the task has ended."""

    text: str


Event = Planned | Started | Task | Finished | Mending | Note
