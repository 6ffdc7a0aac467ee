"""Runs an update in a background thread, so that the work never waits for whoever records it.

Importing Dagster and opening its instance take over two seconds, and each event takes about 20 ms.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue

from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.scheduler import Event, update
from dataprep_assets.engine.step import Begin


@contextmanager
def updating(graph: Graph, request: Request, begin: Begin) -> Iterator[Iterator[Event]]:
    """Start an update and yield its events. Leaving the block ends the workers and the update."""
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
        events = update(graph, request, pool, begin, pool.close)
        # Before its first event the update imports tokenizer libraries. That happens here, since
        # two threads that import the same package can deadlock.
        for event in islice(events, 1):
            queue.put(event)
        thread.start()
        try:
            yield consume()
        finally:
            pool.close()
            thread.join()
