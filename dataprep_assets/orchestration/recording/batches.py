"""Puts an update's events in batches, since Dagster stores many at once much faster."""

from collections.abc import Iterable, Iterator, Sequence

from dataprep_assets.engine.model.step import Step, Task
from dataprep_assets.engine.run.events import Event, Running, Started

_MAX_BUFFERED_EVENTS = 1500


def in_batches(
    events: Iterable[Event | Running], steps: Sequence[Step]
) -> Iterator[Sequence[Event | Running]]:
    """Yield each step's finished per-file tasks as one batch, and every other event alone.

    Files wait at most for the next `Running`, which comes every second. The `steps` are in the
    order of their dependencies, so a file's task still follows its inputs.
    """
    held: dict[Step, list[Task]] = {}
    places = {step: place for place, step in enumerate(steps)}

    def release() -> Iterator[list[Task]]:
        return (held.pop(step) for step in sorted(held, key=places.__getitem__))

    try:
        for event in events:
            if isinstance(event, Task) and event.step.partitioned:
                held.setdefault(event.step, []).append(event)
                if sum(map(len, held.values())) >= _MAX_BUFFERED_EVENTS:
                    yield from release()
                continue
            if not isinstance(event, Started):
                yield from release()
            yield [event]
    except GeneratorExit:
        raise
    except BaseException:
        # What was finished before an error or an interrupt is still recorded.
        yield from release()
        raise
    yield from release()
