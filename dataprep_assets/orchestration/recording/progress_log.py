"""Says in a run's log which assets are being built, and how far they are."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Step, Task
from dataprep_assets.engine.run.events import Running, RunningTask
from dataprep_assets.report.wording import counted, some_of

# A step that has run for hours reports less often, or its log would fill the database.
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, _PAUSE_SHARE = 3, 60, 0.01


@dataclass
class _StepLog:
    began: float
    logged: float


class ProgressLog:
    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._steps: dict[Step, _StepLog] = {}

    @property
    def is_empty(self) -> bool:
        return not self._steps

    def started(self, task: Task) -> None:
        if task.step not in self._steps:
            self._steps[task.step] = _StepLog(time.monotonic(), time.monotonic())
            self._log(f"{task.step.name}: started.")

    def running(self, event: Running) -> None:
        by_step: dict[Step, list[RunningTask]] = {}
        for running in event.tasks:
            self.started(running.task)
            by_step.setdefault(running.task.step, []).append(running)
        for step, tasks in by_step.items():
            state, now = self._steps[step], time.monotonic()
            pause = min(
                _MAX_PAUSE_SECONDS, max(_MIN_PAUSE_SECONDS, _PAUSE_SHARE * (now - state.began))
            )
            if now - state.logged >= pause:
                state.logged = now
                self._log(f"{step.name}: {_progress_text(tasks, now - state.began)}.")


def _progress_text(tasks: list[RunningTask], seconds: float) -> str:
    progress = tasks[0].progress
    text = f"working for {_duration(seconds)}"
    if (left := progress.seconds_left) is not None:
        share = progress.done / progress.total
        text = f"{share:.0%} after {_duration(seconds)}, about {_duration(left)} left"
    if names := [file_name(running.task.partition) for running in tasks if running.task.partition]:
        text += f"; {counted(tasks[0].ended, 'file')} done, now at {some_of(names, 3)}"
    return text


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
