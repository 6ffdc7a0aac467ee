"""Chooses each language's word splitter. Thresholds hold only for the words they were tuned on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from dataprep_assets.clean.extra import version_of
from dataprep_assets.clean.filters.language import language_step
from dataprep_assets.clean.languages.codes import ENGLISH, is_among
from dataprep_assets.project.cleaning import CleanSettings

if TYPE_CHECKING:
    from dataprep_assets.clean.kernels.splitter.splitting import WordTokens
    from dataprep_assets.clean.kernels.texts import Texts

_GENERAL = "icu"
_LIBRARIES = {
    "jieba": ("jieba's", "clean", ("rjieba",)),
    "sudachi": ("Sudachi's", "japanese", ("sudachipy", "sudachidict-core")),
    _GENERAL: ("ICU's", "clean", ("icu4py",)),
}
"""The splitters other than spaCy's, each with its name for people, its extra and its packages."""


@dataclass(frozen=True)
class Splitter:
    name: str
    """One of `_LIBRARIES`, or else the code of a blank spaCy pipeline."""
    is_stand_in: bool = False
    """Whether the language's thresholds were tuned with another splitter."""
    unfit_thresholds: tuple[str, ...] = ()
    """The thresholds that mean something else with this splitter, and so are off."""

    @property
    def description(self) -> str:
        if self.name not in _LIBRARIES:
            which = "for any language" if self.name == "xx" else self.name
            return f"those of spaCy's blank pipeline {which}"
        text = _LIBRARIES[self.name][0]
        if self.is_stand_in:
            text += ", a general splitter and not the one that the thresholds were tuned with"
        if self.unfit_thresholds:
            text += f". So these are off: {', '.join(self.unfit_thresholds)}"
        return text

    def split(self, texts: "Texts") -> "WordTokens":
        if self.name in _LIBRARIES:
            from dataprep_assets.clean.languages.library_words import split_with

            return split_with(self.name, texts)
        from dataprep_assets.clean.kernels.splitter.splitting import split

        return split(texts, self.name)


@cache
def tuned_with() -> dict[str, str]:
    """Return the splitter of each language that FineWeb-2 has thresholds for."""
    lines = (files(__package__) / "splitters.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {f"{code}_{script}": name for name, script, *codes in rows for code in codes}


def splitter_of(language: str) -> Splitter:
    """Return the splitter of a language such as `deu_Latn`."""
    name = "en" if language == ENGLISH else tuned_with().get(language, _GENERAL)
    if name != "other":
        return Splitter(name)
    # Korean's stop words are endings, which only an analyser of its grammar splits off.
    return Splitter(_GENERAL, True, ("min_stop_words",) if language == "kor_Hang" else ())


def splitter_versions(settings: CleanSettings, needed_by: str = "clean") -> dict[str, str]:
    """Return the versions of the libraries that the kept languages need, or raise for one."""
    step = language_step(settings)
    codes: Iterable[str] = step.codes if step and settings.word_steps else ()
    kept = (name for name in tuned_with() if is_among(name, tuple(codes)))
    needed = {_GENERAL, *(splitter_of(name).name for name in kept)} if codes else set()
    return {
        package: version_of(package, needed_by, extra)
        for name, (_, extra, packages) in _LIBRARIES.items()
        for package in (packages if name in needed else ())
    }
