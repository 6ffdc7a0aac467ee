"""Decides which of a pattern's files are read, and as what.

JSON files and tables are recognized by name. Other files are read only on request, by `read_as` or
by a pattern that spells their suffix, since a folder of data often has a README.md too.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from dataprep_assets.corpus.listing.names import format_of, suffix_and_compression
from dataprep_assets.corpus.pages.extract import REVISION
from dataprep_assets.project.reading import FORMAT_SETTINGS, ReadAs, ReadSettings
from dataprep_assets.storage.inputs import Compression, Format

_KINDS: dict[str, ReadAs] = {
    **dict.fromkeys(["csv", "tsv", "tab"], "csv"),
    **dict.fromkeys(["html", "htm", "xhtml", "shtml"], "html"),
    **dict.fromkeys(["warc", "wet"], "warc"),
}
# In a mirror of a site, pages keep suffixes such as .php, or have none.
_PAGE = re.compile(r"(php|aspx?|jsp|cgi)(\?.*)?|")
_NOT_TEXT = re.compile(
    r".*(json|\.(parquet|arrow|warc|csv|tsv)\.).*"
    r"|.*\.(pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|ipynb|zip|tar|tgz|7z|rar|lz4|bin|np[yz]|pkl|pt"
    r"|avro|orc|h5|db|sqlite3?|png|jpe?g|gif|webp)(\.(gz|zst|bz2|xz))?"
)
_DESCRIPTION = re.compile(r"(readme|licen[cs]e)(\.\w+)?")
_BESIDE_CRAWLS = re.compile(r".*(sums|\.(md|txt|log|sh|py|paths|cdxj?|idx|md5|sha\d+))(\.gz)?")
_LITERAL = re.compile(r"([^*?[\]]|\[\w+\])+")


def kind_of(name: str) -> ReadAs | None:
    """Return what a name's suffix says that the file holds, if it is neither JSON nor a table."""
    suffix = suffix_and_compression(name)[0]
    is_text = suffix and not format_of(name) and not _NOT_TEXT.fullmatch(name.lower())
    return _KINDS.get(suffix) or ("text" if is_text else None)


def _may_be(name: str, kind: ReadAs) -> bool:
    """Return whether `read_as` takes a file whose suffix the pattern leaves open."""
    suffix = suffix_and_compression(name)[0]
    if kind == "text" or _KINDS.get(suffix) == kind:
        return True
    if kind == "html":
        return bool(_PAGE.fullmatch(suffix))
    if kind == "warc" and _BESIDE_CRAWLS.fullmatch(name.lower()):
        return False
    is_other = suffix and kind_of(name) != "text"
    return not is_other and not _DESCRIPTION.fullmatch(name.lower())


@dataclass(frozen=True)
class FormatChoice:
    settings: ReadSettings
    name: str
    """Where the settings are in the project file, as in `corpora.web`."""

    def kind_for(self, pattern: str) -> ReadAs | None:
        """Return the kind that is asked for, given the last part of a pattern."""
        return self.settings.read_as or (kind_of(pattern) if _spells_suffix(pattern) else None)

    def for_pattern(self, pattern: str) -> Callable[[str], Format | None]:
        """Return a function that gives the format of a match of this pattern, by its name."""
        if not (kind := self.kind_for(pattern)):
            return format_of
        takes_all = _spells_suffix(pattern) or not re.search(r"[*?[]", pattern)
        usual = _format(kind, self.settings)

        @cache
        def variant(compression: Compression | None, has_tabs: bool) -> Format:
            separator = usual.csv_separator or ("\t" if has_tabs else None)
            return replace(usual, compression=compression, csv_separator=separator)

        def choose(name: str) -> Format | None:
            if not takes_all and not _may_be(name, kind):
                return None
            suffix, compression = suffix_and_compression(name)
            return variant(compression, kind == "csv" and suffix in ("tsv", "tab"))

        return choose

    def advice(self, names: Iterable[str]) -> str | None:
        """Return advice on how to read files of these names, or None if they cannot be read."""
        if self.settings.read_as:
            return "To read them all the same, spell their suffix in the pattern"
        kinds = {kind_of(name) or ("text" if "." not in name else None) for name in names}
        if not (kind := next((k for k in ("warc", "csv", "html", "text") if k in kinds), None)):
            return None
        meaning = " for a document a file, or to lines for one a line" if kind == "text" else ""
        return f"Set {self.name}.read_as to {kind}{meaning}"

    def unused(self, formats: Iterable[Format]) -> list[str]:
        """Return a note on each setting that applies to none of the files."""
        kinds = {kind.container for kind in formats}
        return [
            f"{name} is not used: it is only for files that are read as {' or '.join(wanted)}"
            for name, wanted in FORMAT_SETTINGS.items()
            if getattr(self.settings, name) is not None and kinds.isdisjoint(wanted)
        ]


def _spells_suffix(pattern: str) -> bool:
    return bool(_LITERAL.fullmatch(suffix_and_compression(pattern)[0]))


def _format(kind: ReadAs, settings: ReadSettings) -> Format:
    values: dict[str, Any] = {
        name: getattr(settings, name) for name, kinds in FORMAT_SETTINGS.items() if kind in kinds
    }
    if "extractor" in values:
        values["extractor"] = _with_version(values["extractor"] or "faithful")
    return Format(kind, **values)


@cache
def _with_version(extractor: str) -> str:
    """Return an extractor's name with all that decides its text, for the cache key."""
    from importlib.metadata import version

    library = "turbohtml" if extractor == "faithful" else extractor
    return f"{extractor} {version(library)}, revision {REVISION}"
