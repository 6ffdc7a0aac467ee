"""`Project` does in Python what the commands `build`, `status`, `find` and `trace` do."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.operations.build import BuildError, BuildReport, build, failure_lines
from dataprep_assets.operations.find.hits import Hits, find
from dataprep_assets.operations.find.search_pool import search_pool
from dataprep_assets.operations.progress import Display
from dataprep_assets.operations.status import Status, status_of
from dataprep_assets.operations.trace import Spans, trace
from dataprep_assets.operations.training_steps import GivenState, LoaderSettings, require_count
from dataprep_assets.project.load import load_project
from dataprep_assets.report.escapes import harmless

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["BuildError", "DataprepError", "Project", "SettingsError"]

_Path = str | os.PathLike[str]


class Project:
    """A project, given as its dataprep.yaml or as the folder that holds it.

    Each call reads the project file anew, and ends the worker processes that it started.
    `workers` overrides `compute.workers`, and `progress=False` keeps stderr quiet.
    """

    def __init__(
        self, path: _Path | None = None, *, workers: int | None = None, progress: bool = True
    ) -> None:
        require_count("workers", workers, 1)
        self.file: Path = load_project(path).file
        self._workers, self._progress = workers, progress

    def __repr__(self) -> str:
        return f"Project({str(self.file)!r})"

    def build(self, *names: str) -> BuildReport:
        """Bring the named entries or assets up to date, or all. A failure raises BuildError."""
        started, display = time.monotonic(), Display(self._progress)
        graph = project_graph(load_project(self.file)).with_workers(self._workers)

        def note(text: str) -> None:
            if self._progress:
                display.clear()
                print(harmless(f"note: {text}"), file=sys.stderr, flush=True)

        def describe() -> BuildReport:
            return BuildReport.of(result, time.monotonic() - started)

        request, result = Request(_texts(*names)), BuildResult(on_note=note)
        if not request.steps(graph):
            return describe()
        report = build(self.file.parent, graph, request, result, display, describe)
        if report.failed:
            raise BuildError(failure_lines(result), report)
        return report

    def status(self, *names: str) -> Status:
        """Return what is current, stale or failed and why, and the stored builds."""
        return status_of(project_graph(load_project(self.file)), _texts(*names))

    def documents(
        self,
        corpus: str,
        dataset: str | None = None,
        *,
        files: _Path | Sequence[_Path] | None = None,
        fields: str | Sequence[str] = (),
        text: bool = False,
    ) -> "pd.DataFrame":
        """Return a row for each document of a corpus, as `tables.documents` does."""
        from dataprep_assets.tables import documents

        return documents(self.file, corpus, dataset, files=files, fields=fields, text=text)

    def find(
        self,
        text: str,
        *,
        limit: int | None = None,
        state: GivenState | None = None,
        seed: int | None = None,
        global_batch_size: int | None = None,
        samples_per_epoch: int | None = None,
        epoch: int | None = None,
    ) -> Hits:
        """Return the documents that hold a text or have a URL, with their fate in each dataset.

        With a loader's `state`, or its `seed` and `global_batch_size`, fates have training steps.
        This raises DataprepError if no document was found but a file could not be searched.
        """
        loader = LoaderSettings(state, seed, global_batch_size, samples_per_epoch, epoch)
        project, display = load_project(self.file), Display(self._progress)
        with search_pool(project, self._workers) as pool:
            hits = find(project, _texts(text)[0], loader, limit, pool, display)
        if hits.unreadable and not hits:
            raise DataprepError(harmless("\n".join(["The search is incomplete.", *hits.notes])))
        return hits

    def trace(
        self,
        dataset: _Path | Sequence[_Path],
        *keys: str | int,
        document: str | int | None = None,
        step: int | None = None,
        state: GivenState | None = None,
        seed: int | None = None,
        global_batch_size: int | None = None,
        samples_per_epoch: int | None = None,
        epoch: int | None = None,
    ) -> Spans:
        """Return the spans of some sequences, of a document, or of the batch of a training step.

        `dataset` may be a list of a loader's stages. `state` is a `state_dict()`, or its file.
        """
        stages = dataset if isinstance(dataset, list | tuple) else [dataset]
        return trace(
            self.file,
            _texts(*(os.fspath(own) if isinstance(own, os.PathLike) else own for own in stages)),
            list(map(str, keys)),
            None if document is None else str(document),
            step,
            LoaderSettings(state, seed, global_batch_size, samples_per_epoch, epoch),
        )


def _texts(*arguments: object) -> list[str]:
    if wrong := [argument for argument in arguments if not isinstance(argument, str)]:
        raise SettingsError(f"This argument must be a string: {wrong[0]!r}")
    return list(map(str, arguments))
