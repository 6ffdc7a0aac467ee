"""Brings steps up to date."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.step import Known, RunContext, State, Step, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.graph import Graph
from dataprep_assets.storage.leases import clear_abandoned, lease, lease_file


@dataclass(frozen=True)
class Surveyed:
    """A step's items before its work."""

    step: Step
    items: list[Task]


@dataclass(frozen=True)
class Finished:
    """A step's items after its work, those outside the request too."""

    step: Step
    items: list[Task]


Event = Surveyed | Task | Finished


def update(
    graph: Graph,
    request: Request,
    pool: Pool,
    begin: Callable[[str, int, str], Advance] = lambda label, total, unit: lambda amount: None,
) -> Generator[Event, None, None]:
    """Yields each requested item once, when it has reached the state that it will stay in."""
    steps = request.steps(graph)
    # What a fan-in needs is needed whole.
    whole = graph.with_upstream(step for step in steps if not step.partitioned)
    asked = {
        step: replace(request, partitions=None) if step in whole else request for step in steps
    }
    # First, as it may free a full disk.
    clear_abandoned(graph.layout.runs)
    with lease(graph.layout.runs, "build") as scratch:
        pool.require_visible(lease_file(scratch).stat, graph.layout.root.url)
        run = RunContext(pool, scratch, begin)
        known: dict[Step, list[Task]] = {}
        for depth, level in groupby(steps, lambda step: step.depth):
            # All steps of a level start before any is awaited, which keeps every worker busy.
            started: list[tuple[Step, list[Task], Iterator[Task]]] = []
            for step in level:
                known[step] = step.survey(known)
                taken = asked[step].takes(known[step])
                started.append((step, taken, step.work(taken, known, run) if taken else iter(())))
            if depth == 0:
                # While the workers start. Settings that cannot work fail before any long task.
                for step in steps:
                    step.prepare()
                _require_files(request, known)
            for step, taken, results in started:
                yield Surveyed(step, known[step])
                items = {item.partition: item for item in known[step]}
                busy = {item.partition for item in taken}
                yield from (
                    i for i in known[step] if i.partition not in busy and asked[step].covers(i)
                )
                for item in results:
                    items[item.partition] = item
                    yield item
                known[step] = [item for item in items.values() if item.state is not State.REMOVED]
                step.finish(known[step])
                yield Finished(step, known[step])


def _require_files(request: Request, known: Known) -> None:
    keys = {item.partition for items in known.values() for item in items}
    # Without a listing the request fails anyway, with a better reason.
    if request.partitions and None not in keys and keys.isdisjoint(request.partitions):
        raise DataprepError(f'no file has the key "{min(request.partitions)}".')
