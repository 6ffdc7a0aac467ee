"""Reads back all that a project has stored, as `dataprep verify` does."""

import math
from collections.abc import Collection, Iterator

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.maintain.verification import verify_tasks
from dataprep_assets.engine.model.findings import Findings
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Begin
from dataprep_assets.engine.plan.repair import Mender, discard
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint_file


def verify_project(graph: Graph, names: Collection[str], pool: Pool, begin: Begin) -> Findings:
    """Check the files of these entries or assets, or else of all, and note what is damaged."""
    steps, mender = graph.named(names), Mender(graph)
    found = Findings() if names else Findings(0, list(_discard_damaged_shared_files(graph)))
    plans = survey(graph, Request(names), math.inf, mender)
    tasks = [task for step in steps for task in plans[step].tasks]
    found += Findings(0, mender.discarded)
    found += verify_tasks(tasks, pool, begin("verify", len(tasks), "task"))
    plans = survey(graph, Request(names), math.inf) if found.damaged else plans
    for step in steps:
        found += step.read_back(plans[step], pool)
    # Two checks may find the same file.
    damaged = list({error.url: error for error in found.damaged}.values())
    behind = (t for t in tasks if not t.current and not t.failed and not t.damaged)
    unchecked = list(dict.fromkeys(task.step.name for task in behind))
    return Findings(found.files, damaged, unchecked)


def _discard_damaged_shared_files(graph: Graph) -> Iterator[DamagedError]:
    """Check the cache files that belong to no task. They are made again when they are needed."""
    layout = graph.layout
    for folder in (layout.tokenizers, layout.history, layout.sources, layout.listings):
        for file in (folder / path for path in folder.walk() if not path.startswith(".")):
            try:
                if file.name.endswith(".json"):
                    stored.load(file, object)
                elif folder == layout.tokenizers and fingerprint_file(file) != file.name[:32]:
                    raise DamagedError(file.url, "its content is not what its name says")
            except DamagedError as error:
                discard(layout, error)
                yield error
