"""The settings that say which files are read and how, for corpora and for evaluation files."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from dataprep_assets.project.section import OneOrMore, Section, Text

ReadAs = Literal["text", "lines", "csv", "html", "warc"]
Extractor = Literal["faithful", "resiliparse", "trafilatura"]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f'"{name}" is no text encoding. Examples are utf-8, windows-1252 and shift_jis'
        ) from None
    return codecs.lookup(name).name


def _csv_separator(given: Any) -> Any:
    separator = "\t" if given in ("tab", "\\t") else given
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
        raise ValueError('expected one character, such as ";", or tab')
    return separator


class ReadSettings(Section):
    exclude: OneOrMore | None = None
    read_as: ReadAs | None = None
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = None
    csv_separator: Annotated[str, BeforeValidator(_csv_separator)] | None = None
    csv_quotes: bool | None = None
    extractor: Extractor | None = None


FORMAT_SETTINGS = {
    "encoding": ("text", "lines", "csv", "html"),
    "csv_separator": ("csv",),
    "csv_quotes": ("csv",),
    "extractor": ("html", "warc"),
}
"""The settings that are part of a file's format, each with the kinds of file that it is for."""
