"""Says which rules judged each language of a cleaned corpus."""

from collections.abc import Mapping

from dataprep_assets.clean.filters.language import DEFAULT_THRESHOLDS, language_step
from dataprep_assets.clean.languages.codes import ENGLISH, parse_code
from dataprep_assets.clean.languages.identify import NOT_KEPT
from dataprep_assets.clean.languages.splitters import splitter_of
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.mixture.funnel import LanguageAccount, LanguageReport
from dataprep_assets.report.wording import some_of

_ENGLISH_RULES = "These rules are English. For other languages, set clean.language."
_NO_THRESHOLDS = "none"


def language_report(cleaning: Cleaning, read: Mapping[str, Size]) -> LanguageReport:
    """Return the accounts of a corpus's languages, given the size of each."""
    if not (step := language_step(cleaning.settings)):
        return LanguageReport(note=_ENGLISH_RULES if cleaning.settings.word_steps else "")
    codes = [parse_code(name).common for name in read]

    def account(name: str) -> LanguageAccount:
        if name == NOT_KEPT:
            return LanguageAccount(name, "other languages", read[name], "", "")
        code, is_published = parse_code(name), name in cleaning.published()
        label = f"{code.common} ({code.script})" if codes.count(code.common) > 1 else code.common
        source = "FineWeb-2's" if step.thresholds == DEFAULT_THRESHOLDS else f"{name}.yml"
        thresholds = "FineWeb's" if name == ENGLISH else source if is_published else _NO_THRESHOLDS
        words = splitter_of(name).description if cleaning.settings.word_steps else ""
        return LanguageAccount(name, label, read[name], thresholds, words)

    names = sorted(read, key=lambda name: (name == NOT_KEPT, -read[name].documents, name))
    accounts = [account(name) for name in names]
    without = [own for own in accounts if own.thresholds == _NO_THRESHOLDS]
    unfiltered = [f"{parse_code(own.name).common} ({own.name})" for own in without]
    note = (
        "The Gopher and FineWeb rules leave these languages unfiltered, since language.thresholds "
        f"has no file for them: {some_of(unfiltered, 20)}."
    )
    return LanguageReport(accounts, note if unfiltered and cleaning.settings.word_steps else "")
