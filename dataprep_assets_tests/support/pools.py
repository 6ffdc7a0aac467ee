"""Pools of real worker processes that spare each test the seconds of starting them.

The workers import this module too. A build runs spaCy in a process of its own, to get its memory
back, and loads a tokenizer for each project. These workers do each of that once for all tests.
"""

import functools
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from dataprep_assets.clean.kernels.splitter import pipelines
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.tokens.engines import exactness, libraries


def by_content(load):
    """Cache what is loaded of a tokenizer whatever its path. Its file is still read and checked."""
    loaded = {}

    @functools.wraps(load)
    @functools.lru_cache(maxsize=3)
    def cached(tokenizer):
        tokenizer.definition()
        if (key := replace(tokenizer, file=None)) not in loaded:
            if len(loaded) >= 8:
                del loaded[next(iter(loaded))]
            loaded[key] = load(tokenizer)
        return loaded[key]

    return cached


if "pytest" not in sys.modules:
    pipelines.with_spacy = lambda call: call()
    libraries.reference = by_content(libraries.reference)
    exactness.fast_engine = by_content(exactness.fast_engine)


class WarmPool(ProcessPool):
    """Keeps its workers, with all that they have imported, from one build to the next."""

    def _server(self):
        # The server outlives the test that starts it, whose working folder is then removed.
        with chdir(Path(__file__).parents[2]):
            return super()._server()

    def __init__(self, workers):
        super().__init__(workers, [__name__, "dataprep_assets.graph"])

    def preload(self, load, *arguments):
        pass

    def release_memory(self):
        pass

    def run_alone(self, task, advance):
        return self.submit(task, advance).result()


class Borrowed(WarmPool):
    """Lends a pool's workers to a command, which closes its pool when it is done."""

    def __init__(self, lender):
        super().__init__(lender.workers)
        self._lender = lender

    def _run(self, task, advance):
        self._require_open()
        return self._lender.submit(task, advance).result()
