"""`code_quality` drops source files that are minified, generated or mostly data."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np

from dataprep_assets.clean.code import measures
from dataprep_assets.clean.code.languages import LANGUAGE_FIELDS, programming_language
from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch
from dataprep_assets.corpus.documents.names import PATH_FIELDS, name_in, path_in
from dataprep_assets.project.cleaning import AmountLimit, CountLimit, ShareLimit
from dataprep_assets.project.section import Text

_WITH_LONG_LINES = {"HTML", "JSON", "Markdown", "Roff", "Roff Manpage", "SMT", "TeX", "Text", "XML"}
_DATA = {"Text", "JSON", "YAML", "Web Ontology Language", "Graphviz (DOT)"}
_WITH_MANY_DIGITS = {"Motorola 68K Assembly", "WebAssembly"}


class CodeQuality(Filter):
    name = "code_quality"
    position = 15
    reasons: ClassVar = {
        "max_lines": "too_many_lines",
        "max_mean_line_length": "long_lines",
        "max_longest_line": "long_line",
        "max_longest_text_line": "long_text_line",
        "max_generated": "generated",
        "min_letter_ratio": "few_letters",
        "max_encoded_run": "encoded_run",
        "max_encoded_ratio": "mostly_encoded",
        "max_data_lines": "data_file",
    }

    max_lines: CountLimit = 100_000
    max_mean_line_length: AmountLimit = 100
    max_longest_line: CountLimit = 1000
    max_longest_text_line: CountLimit = 100_000
    max_generated: CountLimit = 0
    min_letter_ratio: ShareLimit = 0.25
    max_encoded_run: CountLimit = 1024
    max_encoded_ratio: ShareLimit = 0.5
    max_data_lines: CountLimit = 512
    language_field: Text | None = None
    path_field: Text | None = None

    @property
    def signals(self) -> list[str]:
        return ["programming_language", *super().signals]

    @property
    def _language_fields(self) -> tuple[str, ...]:
        return (self.language_field,) if self.language_field else LANGUAGE_FIELDS

    @property
    def _path_fields(self) -> tuple[str, ...]:
        return (self.path_field,) if self.path_field else (*PATH_FIELDS, "id")

    @property
    def fields(self) -> tuple[str, ...]:
        return *self._language_fields, *self._path_fields

    def measured_by(self) -> Mapping[str, object]:
        return {
            "fields": [self._language_fields, self._path_fields],
            "pygments": version("pygments"),
        }

    def measure(self, batch: MeasuredBatch) -> Columns:
        rows = list(map(self._measure_file, batch.texts, batch.records))
        return {name: np.array([row[name] for row in rows]) for name in self.signals}

    def _measure_file(self, text: str, record: dict[str, Any]) -> dict[str, Any]:
        path = path_in(record, self._path_fields)
        language = programming_language(name_in(record, self._language_fields), path)
        lines = measures.lines_of(text)
        lengths, is_text = list(map(len, lines)), language in _WITH_LONG_LINES
        run, encoded = measures.encoded_data(text)
        # A signal is NaN for the languages that its rule leaves alone.
        return {
            "programming_language": language,
            "lines": len(lines),
            "mean_line_length": np.nan if is_text else sum(lengths) / len(lines),
            "longest_line": np.nan if is_text else float(max(lengths)),
            "longest_text_line": float(max(lengths)) if is_text else np.nan,
            "generated": int(measures.is_generated(lines, path)),
            "letter_ratio": measures.count_letters(text, language in _WITH_MANY_DIGITS) / len(text),
            "encoded_run": run,
            "encoded_ratio": encoded / len(text),
            "data_lines": float(len(lines)) if language in _DATA else np.nan,
        }
