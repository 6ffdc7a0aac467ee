"""Searches a project's corpora for a text or a URL, and says what became of each document."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import one_line
from dataprep_assets.graph import project_graph
from dataprep_assets.mixture.accounts import VALIDATION
from dataprep_assets.operations.find.corpus_search import CorpusSearch
from dataprep_assets.operations.find.datasets import Datasets
from dataprep_assets.operations.find.fates import (
    CHANGED,
    NOT_BUILT,
    NOT_TAKEN,
    UNKNOWN,
    Fate,
    FoundDocument,
)
from dataprep_assets.operations.progress import Display
from dataprep_assets.operations.results import MAX_LISTED, Results, outline
from dataprep_assets.operations.training_steps import LoaderSettings, require_count
from dataprep_assets.project.load import Project
from dataprep_assets.search.query import Query
from dataprep_assets.storage.leases import lease
from dataprep_assets.storage.locate import locate


@dataclass(frozen=True, repr=False)
class Hit:
    """A document that holds the text, or whose record has the URL."""

    corpus: str
    file: str
    line: int
    id: str | None
    by_url: bool
    excerpt: str | None
    """The match in the cleaned text. This is None if a user's function may not have seen that."""
    datasets: Mapping[str, Fate]
    """The document's fate in each dataset that takes its corpus."""

    def __repr__(self) -> str:
        place = f"{self.corpus}/{self.file}:{self.line}"
        fates = [f"{name}: {fate!r}" for name, fate in self.datasets.items()]
        return outline(f"Hit({place!r}, id={self.id!r}, excerpt={self.excerpt!r})", fates)


@dataclass(frozen=True, repr=False)
class Hits(Results[Hit]):
    files_searched: int
    limit_reached: bool
    """Whether more documents match than are listed."""
    unreadable: tuple[str, ...]
    """A message for each file or corpus that could not be searched."""


def find(
    project: Project,
    text: str,
    loader: LoaderSettings,
    limit: int | None,
    pool: Pool,
    display: Display,
) -> Hits:
    """Return the first documents that match. This closes the pool once the files are searched."""
    require_count("limit", limit, 1)
    if loader.is_given:
        loader.require_order("A document's step")
    query, graph = Query.of(text), project_graph(project)
    # Workers on other machines need a scratch folder in the output. Local ones write nothing there.
    leased = lease(graph.layout.runs, "build") if graph.compute.dask else nullcontext()
    with TemporaryDirectory() as folder, leased as shared, display:
        names = [*project.settings.sources, *project.settings.datasets]
        plans = survey(graph, Request(names), confirm_seconds=math.inf) if names else {}
        datasets = Datasets(graph, plans, loader, locate(folder))
        search = CorpusSearch(project.settings, plans, query, limit)
        search.run(pool, shared or locate(folder), display.begin)
        rules = {name: search.rule_of(name) for name in project.settings.sources}
        advance, hits = display.begin("trace", len(search.documents), "doc"), []
        for document in search.documents:
            fates = datasets.fates_of(document, query)
            hits.append(_hit(document, fates, rules[document.corpus]))
            advance(1)
        notes = [*search.notes, *datasets.notes()]
    notes += [f"not searched: {message}" for message in search.unreadable[:MAX_LISTED]]
    if search.limit_reached:
        notes.append(
            f"note: the limit was reached. More documents match than the {len(hits):,} that are "
            "listed. Search for a longer text, or raise --limit."
        )
    searched = search.files_searched, search.limit_reached, tuple(search.unreadable)
    return Hits(tuple(hits), tuple(map(one_line, notes)), *searched)


def _hit(document: FoundDocument, fates: Mapping[str, Fate], rule: TextRule) -> Hit:
    # A document that one step drops skips the later functions, and keeps what they would remove.
    unsure = (FILTERED, VALIDATION, NOT_BUILT, NOT_TAKEN, CHANGED, UNKNOWN)
    is_safe = not (rule.transform and rule.transform.may_redact) or any(
        not fate.stale and (fate.left_out not in unsure or fate.validation_keys)
        for fate in fates.values()
    )
    match, place = document.match, (document.corpus, document.file, document.line)
    return Hit(*place, match.id or None, match.by_url, match.excerpt if is_safe else None, fates)
