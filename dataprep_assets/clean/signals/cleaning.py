"""A corpus's `clean` settings, together with the files that they name."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from dataprep_assets.clean.extra import require_extra, secrets_library_version
from dataprep_assets.clean.filters.language import is_multilingual, language_step, reads_thresholds
from dataprep_assets.clean.languages.codes import parse_code
from dataprep_assets.clean.languages.identify import LanguageModel
from dataprep_assets.clean.languages.published import Published, read_published
from dataprep_assets.clean.languages.splitters import splitter_versions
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
from dataprep_assets.errors import DataprepError, RefusedError, SettingsError, explain
from dataprep_assets.project.cleaning import ANY_LANGUAGE, CleanSettings
from dataprep_assets.storage.fingerprint import fingerprint

_WITHOUT_KERNELS = ("code_quality", "python", "secrets", "pii")


class Cleaning:
    """Hashes each model and list once, so that all steps of a run see the same version of it."""

    def __init__(
        self, raw: Raw, settings: CleanSettings, rule: TextRule, base: str, listings: WebListings
    ) -> None:
        self.raw, self.settings, self.original = raw, settings, rule
        section = "instruct" if rule.takes_whole_records else "corpora"
        self._base, self._listings, self._setting = base, listings, f"{section}.{raw.entry}.clean"
        python = settings.python
        functions = FunctionFiles.read(f"{self._setting}.python", python, base) if python else None
        self._language, self._language_model = language_step(settings), None
        if self._language and not self._language.assume:
            keep = self._language.keep
            self._language_model = LanguageModel(self._setting, keep, self._language_file)
        self.is_multilingual = is_multilingual(settings)
        # C4's rules are for English, and leave other languages alone.
        c4 = settings.c4 if not self._language or self._language.keeps_english else None
        model = self._language_model if c4 and self.is_multilingual else None
        self.rewriter = Rewriter(c4, functions, settings.pii, model, settings.secrets)

    @property
    def rewritten(self) -> TextRule:
        """Return the rule that gives every document's cleaned text, whatever its verdict."""
        # Filters alone leave the tokens as they are without cleaning.
        changes_text = self.rewriter != Rewriter()
        return replace(self.original, transform=self.rewriter if changes_text else None)

    @property
    def kept_only(self) -> TextRule:
        """Return the rule that gives the cleaned texts of the documents that pass all rules."""
        return replace(self.rewritten, selector=ByMeasuring(self.measurer, self.published()))

    def kept_values(self) -> NamedValues:
        """Return all that decides which documents cleaning keeps, and what their texts are."""
        measured = {**self.original.named_values(), **self.measurer.named_values()}
        return {**measured, **self.threshold_values()}

    def threshold_values(self) -> NamedValues:
        """Return all that verdicts depend on besides the stored signals."""
        values = named_thresholds(self.settings)
        # If the thresholds cannot be read, the signals fail and hold up all that needs them.
        with suppress(RefusedError):
            if published := self.published():
                limits = {name: language.limits for name, language in published.items()}
                values["language.thresholds"] = fingerprint(limits)[:16]
        return {f"clean.{name}": value for name, value in values.items()}

    def published(self) -> Mapping[str, Published]:
        """Return FineWeb-2's thresholds for the kept languages, or raise if they cannot be read."""
        if isinstance(self._published, DataprepError):
            raise RefusedError(str(self._published))
        return self._published

    @cached_property
    def _published(self) -> Mapping[str, Published] | DataprepError:
        if not self._language or not reads_thresholds(self.settings):
            return {}
        setting, step = f"{self._setting}.language.thresholds", self._language
        try:
            self.prepare()
            max_age = self._listings.max_age
            return read_published(setting, step.thresholds, step.codes, self._base, max_age)
        except DataprepError as error:
            return error

    @property
    def can_drop(self) -> bool:
        return bool(set(self.settings.steps) - {"secrets", "pii"})

    def prepare(self) -> None:
        steps = self.settings.steps
        if needing := [step for step in steps if step not in _WITHOUT_KERNELS]:
            require_extra(f"{self._setting}.{needing[0]}")
        if self.settings.secrets:
            secrets_library_version(f"{self._setting}.secrets")
        if self._language:
            self._check_codes(self._language.assume, self._language.codes)
        if self.is_multilingual:
            splitter_versions(self.settings, f"{self._setting}.language")
        if self.rewriter.functions:
            self.rewriter.functions.require_usable()

    def _check_codes(self, assumed: str | None, kept: tuple[str, ...]) -> None:
        if assumed and any("language" in steps for steps in self.settings.by_language.values()):
            raise SettingsError(
                f"{self._setting}.by_language: with language.assume there is no score, so "
                "min_score would do nothing. Leave it out."
            )
        named = {f"by_language.{code}": code for code in self.settings.by_language}
        for setting, code in (named | ({"language.assume": assumed} if assumed else {})).items():
            if not parse_code(code).is_known:
                raise SettingsError(
                    f'{self._setting}.{setting}: "{code}" is no language\'s code. Write one such '
                    "as de, deu or deu_Latn, without a region."
                )
            is_kept = any(parse_code(code).matches(parse_code(other)) for other in kept)
            if not is_kept and ANY_LANGUAGE not in kept:
                raise SettingsError(
                    f"{self._setting}.{setting} would do nothing, since the corpus has only "
                    f"{', '.join(kept)}. Add {code} to language.keep, or leave it out here."
                )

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
    def _named_files(self) -> dict[str, tuple[NamedFile, ...]]:
        return {
            name: tuple(
                NamedFile(f"{self._setting}.{name}", task.data_version, task.file)
                for task in plan.tasks
                if task.file
            )
            for name, plan in zip(self.settings.files, self.own_files, strict=True)
        }

    def _language_file(self) -> NamedFile:
        try:
            return self._named_files["language.model"][0]
        except (DataprepError, OSError) as error:
            raise RefusedError(explain(error)) from None

    @cached_property
    def measurer(self) -> Measurer:
        self.prepare()
        stop_words = {name: language.stop_words for name, language in self.published().items()}
        return Measurer(
            self.settings,
            self.rewriter,
            self._named_files,
            self._language_model,
            stop_words if self.is_multilingual else None,
        )
