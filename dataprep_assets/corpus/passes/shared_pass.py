"""Runs several jobs in one pass over a file, so that each record is parsed and cleaned once.

Each job keeps its own cache key, outputs and receipt, and gives the same bytes as it would alone.
A job that fails does not stop the others.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial, reduce
from queue import Queue
from typing import Any

from dataprep_assets.compute.progress import listener
from dataprep_assets.compute.worker import attempt
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import FileConversion, FilePass
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.storage.inputs import InputFile

Outcome = Receipt | Exception
_WAITING_BLOCKS = 2


@dataclass(frozen=True)
class SharedPass(FilePass[list[Outcome]]):
    file: InputFile
    conversions: Sequence[FileConversion[Any]]
    _failures: dict[int, Exception] = field(default_factory=dict)
    """The error of each job that has failed in this worker, which is not tried on later blocks."""

    @property
    def reading(self) -> Reading:
        return reduce(operator.or_, (conversion.reading for conversion in self.conversions))

    def convert_block(self, block: Block, first: bool) -> list[Any]:
        results = []
        for number, conversion in enumerate(self.conversions):
            convert = partial(conversion.convert_block, block.for_one_job(), first)
            results.append(result := self._failures.get(number) or _result_or_error(convert))
            if isinstance(result, Exception):
                self._failures[number] = result
        return results

    def store(self, blocks: Iterator[list[Any]], started: float) -> list[Outcome]:
        """Hand each block to all jobs. Each job writes in a thread, since it pulls its blocks."""
        queues = [Queue[Any](_WAITING_BLOCKS) for _ in self.conversions]
        with ThreadPoolExecutor(len(queues)) as threads:
            pairs = zip(self.conversions, queues, strict=True)
            futures = [threads.submit(_store, *pair, started) for pair in pairs]
            # Unless all blocks arrive, each job must get an error, or it would store a part.
            end: Exception | None = InterruptedError()
            try:
                for results in blocks:
                    for queue, result in zip(queues, results, strict=True):
                        queue.put(result)
                    if all(isinstance(result, Exception) for result in results):
                        break
                end = None
            finally:
                for queue in queues:
                    if end:
                        queue.put(end)
                    queue.put(None)
        return [future.result() for future in futures]


def _store(conversion: FileConversion[Any], queue: Queue[Any], started: float) -> Outcome:
    items = iter(queue.get, None)

    def blocks() -> Iterator[Any]:
        for item in items:
            if isinstance(item, Exception):
                raise item
            yield item

    outcome: Outcome = _result_or_error(partial(conversion.store, blocks(), started))
    # A job that has failed must not keep the others waiting.
    deque(items, maxlen=0)
    return outcome


def _result_or_error(call: Callable[[], Any]) -> Any:
    """Return the call's result, or its error in a form that can be sent to the driver."""
    return attempt(call, listener.get() or (lambda amount: None))[1]
