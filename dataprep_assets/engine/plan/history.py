"""Remembers what each task was last current with, to say what has changed when it is stale.

The history only words messages. Receipts alone decide what is stale, so it may be lost.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import msgspec
from msgspec import structs

from dataprep_assets.engine.model.step import Plan, State, Step, Task
from dataprep_assets.errors import DataprepError, without_secrets
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location

_HASH = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True)
class _History:
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The settings that any task was built with, by their hash."""
    tasks: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """For each partition, the hash of its settings and the versions of its inputs."""
    upstream: dict[str, dict[str, Any]] = field(default_factory=dict)


def _file(step: Step) -> Location:
    return step.layout.history / f"{step.name}.json"


def _load(step: Step) -> _History:
    try:
        return stored.load(_file(step), _History)
    except (FileNotFoundError, DataprepError):
        return _History()


def _settings(task: Task) -> dict[str, Any]:
    """Return a task's settings as they come back from JSON."""
    named = {name: value for name, value in task.settings.items() if not name.startswith("_")}
    named["dataprep's version of this asset"] = task.step.kind.version
    return msgspec.json.decode(msgspec.json.encode(named), type=dict[str, Any])


def _upstream_settings(task: Task) -> dict[str, dict[str, Any]]:
    """Return the settings of each step that a fan-in is built from, directly or not.

    After going back to earlier settings, those steps find their results cached. Then only the last
    step is stale, and it must say what changed.
    """
    by_step: dict[str, dict[str, Any]] = {}
    pending = list(task.inputs) if task.step.follows_inputs and not task.step.partitioned else []
    for source in pending:
        if source.step.name not in by_step:
            by_step[source.step.name] = _settings(source)
            pending += source.inputs
    return by_step


def _inputs(task: Task) -> dict[str, str]:
    """Return the versions of the inputs that are in a task's key, by their names in messages."""
    if not task.step.partitioned:
        fan_ins = [*(source for source in task.inputs if not source.step.partitioned), task]
        inputs = (
            source for fan_in in fan_ins if fan_in.step.follows_inputs for source in fan_in.inputs
        )
        return {source.label: source.data_version for source in inputs}
    own = (
        source
        for source in task.inputs
        if source.step.partitioned and source.step in task.step.upstream
    )
    return {
        source.step.name if source.step.upstream else "the file": source.data_version
        for source in own
    }


def remember(plan: Plan) -> None:
    """Record the settings and the inputs of a step's current tasks."""
    if plan.step.lists_files or not (current := plan.current):
        return
    before, settings = _load(plan.step), _settings(current[0])
    digest, live = fingerprint(settings), {task.partition or "" for task in plan.tasks}
    tasks = {key: built for key, built in before.tasks.items() if key in live}
    tasks |= {task.partition or "": (digest, _inputs(task)) for task in current}
    # The order of a fan-in's inputs counts, which a comparison of dicts would miss.
    if msgspec.json.encode(tasks) != msgspec.json.encode(before.tasks):
        known = before.settings | {digest: settings}
        used = {digest: known[digest] for digest, _ in tasks.values()}
        stored.save(
            _file(plan.step), _History(used, tasks, _upstream_settings(current[0])), durable=False
        )


def explained(plan: Plan) -> Plan:
    """Return the plan with reasons that say what changed. Its inputs must have such reasons."""
    step = plan.step
    behind = [task for task in plan.tasks if task.state in (State.STALE, State.WAITING)]
    if step.lists_files or not behind:
        return plan
    history, first_cause = _load(step), cache(_first_cause)
    # Tasks that wait may not know their settings yet.
    now = next((_settings(task) for task in behind if task.settings), None)
    changes = {key: list(_changes(old, now or old)) for key, old in history.settings.items()}

    def reason(task: Task) -> str:
        if task.damaged:
            return task.reason
        built = history.tasks.get(task.partition or "")
        changed = changes[built[0]] if built else []
        if task.state is State.WAITING:
            awaited = next(source for source in task.inputs if not source.current)
            why = _describe_cause(first_cause(awaited), task.partition)
            return "; ".join(
                [*(change for change in changed if change not in why), f"{task.reason}: {why}"]
            )
        if built:
            upstream = _upstream_settings(task)
            shared = [name for name in upstream if name in history.upstream]
            above = (
                change for n in shared for change in _changes(history.upstream[n], upstream[n])
            )
            changed = list(dict.fromkeys([*changed, *above]))
            changed = changed or list(_changes(built[1], inputs := _inputs(task)))
            moved = not changed and list(built[1]) != list(inputs)
            fallback = "the order of its inputs changed" if moved else "its result is not cached"
        else:
            fallback = "the file is new" if history.tasks else "no earlier build is on record"
        return some_of(changed, 3) or task.reason or fallback

    reasons = {task: reason(task) for task in behind}
    return replace(
        plan,
        tasks=[structs.replace(t, reason=reasons[t]) if t in reasons else t for t in plan.tasks],
    )


def _first_cause(task: Task) -> Task:
    """Return the stale task that a waiting one is waiting for in the end."""
    while task.state is State.WAITING:
        task = next(source for source in task.inputs if not source.current)
    return task


def _describe_cause(cause: Task, partition: str | None) -> str:
    file = "the file" if cause.partition in (partition, None) else cause.partition
    if not cause.step.lists_files:
        return re.sub("^the file", lambda _: str(file), cause.reason)
    return f"{file} {'changed' if cause.replaces else 'is new'}"


def _changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """Yield a sentence for each value that differs between two nested settings."""
    if old == new:
        return
    if (
        isinstance(old, list)
        and isinstance(new, list)
        and all(isinstance(x, dict) for x in old + new)
    ):
        old, new = ({str(n): item for n, item in enumerate(some, 1)} for some in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            path = f"{name}.{key}" if name else key
            if key in old and key in new:
                yield from _changes(old[key], new[key], path)
            elif old.get(key) != new.get(key):
                yield f"{path} is {'new' if key in new else 'gone'}"
    elif _HASH.search(str([old, new])):
        yield f"{name} changed"
    elif _shown(old) == _shown(new):
        yield f"{name} changed from {json.dumps(old)} to {json.dumps(new)}"
    else:
        yield f"{name} changed from {_shown(old)} to {_shown(new)}"


def _shown(value: Any) -> str:
    """Return a setting's value much as the project file would spell it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return (" or " if value and isinstance(value[0], list) else " + ").join(map(_shown, value))
    if isinstance(value, str):
        value = without_secrets(value)
        return value if re.fullmatch(r"[\w./-]+", value) else json.dumps(value, ensure_ascii=False)
    return str(value).lower().removesuffix(".0")
