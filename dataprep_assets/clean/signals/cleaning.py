"""A corpus's `clean` settings, together with the files that they name."""

from dataclasses import replace
from functools import cached_property, partial

from dataprep_assets.clean.extra import require_extra
from dataprep_assets.clean.named_files import NamedFile, list_named
from dataprep_assets.clean.rewrite.function_files import FunctionFiles
from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.clean.signals.measure import Measurer
from dataprep_assets.clean.signals.selectors import ByMeasuring
from dataprep_assets.clean.thresholds import named_thresholds
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.listing.web_listings import WebListings
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.step import Plan
from dataprep_assets.engine.plan.file_hashes import hash_now, plan_hashes
from dataprep_assets.project.cleaning import CleanSettings


class Cleaning:
    """Each file is looked at once, so that all steps of a run see the same version of it."""

    def __init__(
        self, raw: Raw, settings: CleanSettings, rule: TextRule, base: str, listings: WebListings
    ) -> None:
        self.raw, self.settings, self.original = raw, settings, rule
        self._base, self._listings, self._setting = base, listings, f"corpora.{raw.entry}.clean"
        python = settings.python
        functions = FunctionFiles.read(f"{self._setting}.python", python, base) if python else None
        self.rewriter = Rewriter(settings.c4, functions, settings.pii)

    @property
    def rewritten(self) -> TextRule:
        """Return the rule that gives every document's cleaned text, whatever its verdict."""
        # Filters alone leave the tokens as they are without cleaning.
        changes_text = self.rewriter != Rewriter()
        return replace(self.original, transform=self.rewriter if changes_text else None)

    @property
    def kept_only(self) -> TextRule:
        """Return the rule that gives the cleaned texts of the documents that pass all rules."""
        return replace(self.rewritten, selector=ByMeasuring(self.measurer))

    def kept_values(self) -> NamedValues:
        """Return all that decides which documents cleaning keeps, and what their texts are."""
        limits = {f"clean.{name}": value for name, value in named_thresholds(self.settings).items()}
        return {**self.original.named_values(), **self.measurer.named_values(), **limits}

    @property
    def can_drop(self) -> bool:
        return bool(set(self.settings.steps) - {"pii"})

    def prepare(self) -> None:
        if needing := [step for step in self.settings.steps if step not in ("python", "pii")]:
            require_extra(f"{self._setting}.{needing[0]}")
        if self.rewriter.functions:
            self.rewriter.functions.require_usable()

    @cached_property
    def own_files(self) -> list[Plan]:
        """List and hash the models and the lists. This raises if one is missing."""
        plans = []
        for name, paths in self.settings.files.items():
            lister = partial(list_named, f"{self._setting}.{name}", paths, self._base)
            listing = self._listings.of([name, paths], paths, lister)()
            plans.append(hash_now(plan_hashes(self.raw, f"{self.raw.entry}.{name}", listing)))
        return plans

    @cached_property
    def measurer(self) -> Measurer:
        self.prepare()
        files = {
            name: tuple(
                NamedFile(f"{self._setting}.{name}", task.data_version, task.file)
                for task in plan.tasks
                if task.file
            )
            for name, plan in zip(self.settings.files, self.own_files, strict=True)
        }
        return Measurer(self.settings, self.rewriter, files)
