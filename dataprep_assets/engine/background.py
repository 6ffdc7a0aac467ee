"""Runs an update in a thread of its own, so that the work never waits for whoever records it.

Importing Dagster and opening its instance take over two seconds, and each event some 20 ms.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue

from dataprep_assets.compute.pool import Advance
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.scheduler import Event, update
from dataprep_assets.graph import Graph


@contextmanager
def updating(
    graph: Graph, request: Request, begin: Callable[[str, int, str], Advance]
) -> Iterator[Iterator[Event]]:
    """The update's events. Leaving the block ends the workers, and with them the update."""
    queue: SimpleQueue[Event | BaseException | None] = SimpleQueue()

    def produce() -> None:
        try:
            for event in events:
                queue.put(event)
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    def consume() -> Iterator[Event]:
        for event in iter(queue.get, None):
            if isinstance(event, BaseException):
                raise event
            yield event

    thread = threading.Thread(target=produce, daemon=True)
    with graph.pool() as pool:
        events = update(graph, request, pool, begin)
        # Up to its first event it imports tokenizer and storage libraries. That is done here, as
        # two threads that import the same package can deadlock.
        for event in islice(events, 1):
            queue.put(event)
        thread.start()
        try:
            yield consume()
        finally:
            pool.close()
            thread.join()
