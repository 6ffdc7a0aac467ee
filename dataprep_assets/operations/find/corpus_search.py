"""Searches every file of a project's corpora and instruct sets, up to a limit."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import cast

from dataprep_assets.clean.filters.urls import Urls
from dataprep_assets.clean.repeated.steps import Trimmed
from dataprep_assets.clean.signals.step import SignalsStep
from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.text import DEFAULT_FIELDS, TextRule
from dataprep_assets.corpus.documents.text_step import HoldsText, with_stored_text
from dataprep_assets.corpus.documents.urls import URL_FIELDS
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Begin, Plans
from dataprep_assets.errors import DamagedError, DataprepError, FatalError, explain, placed
from dataprep_assets.operations.find.fates import FoundDocument
from dataprep_assets.project.settings import Settings
from dataprep_assets.report.wording import counted
from dataprep_assets.search.files import FileSearch, search_files
from dataprep_assets.search.query import Query
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.source_step import SourceStep

DEFAULT_LIMIT = 1000
_DEFAULT_BYTES = 20_000_000
"""Without a limit from the user, long documents end the list too, since each is traced whole."""


@dataclass
class CorpusSearch:
    """One search. Its fields fill as it runs."""

    settings: Settings
    plans: Plans
    query: Query
    limit: int | None
    documents: list[FoundDocument] = field(default_factory=list)
    files_searched: int = 0
    limit_reached: bool = False
    unreadable: list[str] = field(default_factory=list)
    """A message for each file or corpus that could not be searched."""
    notes: list[str] = field(default_factory=list)

    def run(self, pool: Pool, scratch: Location, begin: Begin) -> None:
        """Search the files in order, and close the pool."""
        files = [(name, search) for name in self.settings.sources for search in self._of(name)]
        searches = [search for _, search in files]
        advance = begin("find", sum(search.file.stat.size for search in searches), "B")
        room = float("inf") if self.limit else _DEFAULT_BYTES
        with closing(search_files(searches, pool, scratch, advance)) as futures:
            for (corpus, search), future in zip(files, futures, strict=True):
                try:
                    matches = future.result()
                except (DamagedError, FatalError):
                    raise
                except DataprepError as error:
                    self.unreadable.append(placed(search.file.location.shown(), explain(error)))
                    continue
                self.files_searched += len(search.file.members) or 1
                for match in matches:
                    if len(self.documents) == (self.limit or DEFAULT_LIMIT) or room < 0:
                        self.limit_reached = True
                        return
                    file, line = search.file.place_of(match.line)
                    name = file.key if search.file.members else file_name(file.key)
                    place = corpus, search.file.key, name, line
                    self.documents.append(FoundDocument(*place, match))
                    room -= match.text_bytes

    def rule_of(self, corpus: str) -> TextRule:
        """Return the rule that gives a corpus's cleaned text from its input."""
        steps = [step for step in self.plans if step.entry == corpus]
        for step in steps:
            if isinstance(step, SourceStep):
                return step.rule.for_search
        # A corpus that is only scored has no tokens.
        for step in steps:
            if isinstance(step, SignalsStep):
                return step.cleaning.rewritten
        own = self.settings.corpora[corpus]
        return TextRule((own.text,) if own.text else DEFAULT_FIELDS, own.separator)

    def _of(self, corpus: str) -> Iterator[FileSearch]:
        plans = [plan for step, plan in self.plans.items() if step.entry == corpus]
        (raw,) = (plan for plan in plans if isinstance(plan.step, Raw))
        # A trimmed text comes after the text that it is made from, and is preferred.
        texts = [plan for plan in reversed(plans) if isinstance(plan.step, HoldsText)]
        stored = [{task.partition: task for task in plan.current} for plan in texts]
        if texts and isinstance(texts[0].step, Trimmed) and len(stored[0]) < len(raw.tasks):
            self.notes.append(
                f"note: {corpus}: clean.repeated is not up to date, so "
                f"{counted(len(raw.tasks) - len(stored[0]), 'file')} had to be searched with the "
                "repeated passages still there."
            )
        clean = self.settings.sources[corpus].clean
        urls = cast(Urls | None, getattr(clean, "urls", None))
        fields = list(dict.fromkeys([*(urls.fields if urls else ()), *URL_FIELDS, ID_FIELD]))
        rule, limit = self.rule_of(corpus), (self.limit or DEFAULT_LIMIT) + 1
        for plan in plans if rule.transform else ():
            if isinstance(plan.step, SignalsStep):
                plan.step.prepare()
        for task in raw.tasks:
            if task.file:
                current = [own[task.partition] for own in stored if task.partition in own]
                own_rule = with_stored_text(rule, current)
                yield FileSearch(task.file, own_rule, self.query, limit, fields)
            elif task.failed:
                self.unreadable.append(f"{corpus}: {task.reason}")
