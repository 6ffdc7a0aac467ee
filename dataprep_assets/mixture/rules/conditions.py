"""Evaluates a dataset's SQL on the stored fields, signals and scores of its documents."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.languages.codes import parse_code
from dataprep_assets.compute.resources import memory_limited
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.errors import DataprepError, RefusedError
from dataprep_assets.fields.field_file import (
    FieldFile,
    fields_found,
    missing_field,
    nested,
)
from dataprep_assets.fields.job import FieldSummary, merged
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.rules.base import FileDocuments
from dataprep_assets.mixture.rules.stored_columns import StoredColumns
from dataprep_assets.project.conditions import CLUSTER_SIZE, TOKENS, Condition, Path, connect
from dataprep_assets.storage.columns import to_arrow

WHERE_REASONS = WHERE, WHERE_NULL = "where", "where_null"
_FALSE, _NULL, _TRUE = range(3)
"""With these values, the AND of several conditions is the minimum of their results."""
_NUMBERS = ("float", "double", "int", "uint")
_NUMBER_TYPES = re.compile(r'\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|"?NULL"?')
_MAX_GIGABYTES = 1
_COMPARED_LANGUAGES = re.compile(
    r"(?i)(?<![\w.])language\s*(?:[=!<>]+|(?:not\s+)?in\s*[(\[])((?:\s*'[^']*'\s*,?)+)"
)
_database = cache(connect)


@dataclass(frozen=True)
class Clause:
    setting: str
    """Where the condition is in the project file."""
    condition: Condition
    sources: Sequence[str]
    takes_from: Sequence[tuple[str, str]] = ()
    """Each later source that shares a corpus, with that corpus. It loses what this clause keeps."""
    computed: Sequence[str] = ()
    """The columns that the mixture has for it, such as `turns`, besides `tokens`."""

    def reads(self, file: SourceFile) -> bool:
        return file.source in self.sources or (file.source, file.corpus) in self.takes_from

    @property
    def part_columns(self) -> dict[str, str]:
        """Return the columns of a part that it reads, each with its name in the SQL."""
        columns = {
            percentile.column: percentile.column for percentile in self.condition.percentiles
        }
        used = (name for name in self.computed if name in self.condition.fields)
        return columns | {"cluster_sizes" if name == CLUSTER_SIZE else name: name for name in used}


class Conditions:
    """The conditions of a dataset, checked against the fields that its files have."""

    def __init__(self, clauses: Sequence[Clause], files: Sequence[StoredColumns]) -> None:
        self._clauses = clauses
        by_corpus = defaultdict[tuple[str, str], list[FieldSummary]](list)
        for own in files:
            by_corpus[own.file.source, own.file.corpus] += (
                [own.fields.summary] if own.fields else []
            )
        self._summaries = {corpus: merged(some) for (_, corpus), some in by_corpus.items()}
        self.hidden_fields: list[tuple[str, str]] = []
        for clause in clauses:
            self._check(clause, [own for own in files if own.file.source in clause.sources])

    def _check(self, clause: Clause, files: Sequence[StoredColumns]) -> None:
        cleaned = [(own.file.corpus, own.signals) for own in files if own.signals]
        measured = {name for own in files for name in own.measured}
        hidden = {(corpus, name) for corpus, own in cleaned for name in own.hidden_fields}
        self.hidden_fields += sorted(pair for pair in hidden if pair[1] in clause.condition.fields)
        _require_common_codes(clause, {n for _, own in cleaned for n in own.found_languages})
        covered = [self._summaries[c] for c in dict.fromkeys(own.file.corpus for own in files)]
        known = measured | {*clause.part_columns.values()}
        names = [name for name in clause.condition.fields if name not in known]
        if problem := missing_field(merged(covered), names):
            quoted = any(f'"{name}"' in clause.condition.sql for name in clause.condition.fields)
            hint = " In SQL, a text goes in single quotes." if quoted else ""
            if f'"{CLUSTER_SIZE}"' in problem:
                hint += " Only repeat has dedup's cluster_size, in a dataset with dedup."
            hint += f" The signals are: {', '.join(sorted(measured))}." if measured else ""
            raise RefusedError(f"{clause.setting}: {problem}{hint}")
        for own in files:
            if own.fields:
                numbers = _numbers(clause.condition, self._summaries[own.file.corpus], known)
                _require_numbers(clause, own.file, own.fields.summary, numbers)

    def verdicts(
        self, stored: StoredColumns, documents: FileDocuments
    ) -> dict[str, NDArray[np.bool_]]:
        """Return, for each of the two reasons, which of a file's documents it applies to."""
        results = np.full(len(documents.lines), _TRUE, np.int8)
        for clause in (clause for clause in self._clauses if clause.reads(stored.file)):
            values = self._values(clause, stored, documents, is_condition=True)
            own = np.select([values == 1, values == 0], [_TRUE, _FALSE], _NULL)
            if stored.file.source in clause.sources:
                results = np.minimum(results, own)
            else:
                results[own == _TRUE] = _FALSE
        return {WHERE: results == _FALSE, WHERE_NULL: results == _NULL}

    def numbers(
        self, clause: Clause, stored: StoredColumns, documents: FileDocuments
    ) -> NDArray[np.float64]:
        """Return an expression's number for each document, with NaN for null."""
        return self._values(clause, stored, documents, is_condition=False)

    def _values(
        self, clause: Clause, stored: StoredColumns, documents: FileDocuments, is_condition: bool
    ) -> NDArray[np.float64]:
        condition, lines = clause.condition, documents.lines
        summary = self._summaries[stored.file.corpus]
        whole = {sql: to_arrow(documents.given[name]) for name, sql in clause.part_columns.items()}
        whole[TOKENS] = to_arrow(documents.sizes.astype(np.int64))
        measured = [name for name in condition.fields if name in stored.measured]
        whole |= stored.measured_columns(lines, measured)
        paths = [path for path in condition.paths if ".".join(path) not in whole]
        values = np.full(len(lines), np.nan)
        with _explained(clause, stored.file, summary):
            numbers = _numbers(condition, summary, whole.keys())
            for places, columns in _runs(paths, numbers, stored.fields, summary, lines):
                columns |= {name: column.take(to_arrow(places)) for name, column in whole.items()}
                values[places] = _evaluate(condition, columns, is_condition)
        return values


def _evaluate(
    condition: Condition, columns: Mapping[str, Any], is_condition: bool
) -> NDArray[np.float64]:
    import pyarrow as pa

    table, sql = pa.Table.from_arrays([*columns.values()], [*columns]), condition.enclosed
    with _database().cursor() as cursor:
        cursor.register("documents", table)
        # DuckDB's own limit does not count the values that a condition makes. Arrow reserves
        # a gigabyte of addresses at a time, so it must not be called within this limit.
        with memory_limited(_MAX_GIGABYTES << 30):
            # In a WHERE clause, DuckDB refuses what does not give one value for each row.
            query = f"SELECT {sql} FROM documents WHERE {sql} IS NULL LIMIT 0"
            kind = str(cursor.sql(query).types[0])
            if is_condition and kind != "BOOLEAN":
                raise ValueError(f"it gives {kind}, not true or false")
            if not is_condition and not _NUMBER_TYPES.fullmatch(kind):
                raise ValueError(f"{condition.sql} gives {kind}, not a number")
            query = f"SELECT coalesce({sql}::DOUBLE, 'NaN'::DOUBLE) AS value FROM documents"
            return np.asarray(cursor.sql(query).fetchnumpy()["value"])


def _numbers(condition: Condition, corpus: FieldSummary, signals: Set[str]) -> Set[str]:
    """Return the fields to read as numbers, with those that are ranked against such a field."""
    types = {name: str(kind) for name, kind in corpus.types.items()} if condition.ranked else {}
    known = {name for name, kind in types.items() if kind.startswith((*_NUMBERS, "string"))}
    known = (known - corpus.no_numbers.keys()) | condition.numbers
    return (
        condition.numbers.union(*(names for names in condition.ranked if names & known)) - signals
    )


def _require_common_codes(clause: Clause, found: Set[str]) -> None:
    """Raise if the signal `language` is compared with another spelling of one of its values."""
    compared = " ".join(_COMPARED_LANGUAGES.findall(clause.condition.sql))
    for code in re.findall("'(.*?)'", compared) if found else ():
        if code not in found and (common := parse_code(code).common) in found:
            raise RefusedError(
                f"{clause.setting}: language holds '{common}', and never '{code}'. Write that, or "
                "use language_label for the model's own labels."
            )


def _require_numbers(
    clause: Clause, file: SourceFile, summary: FieldSummary, names: Set[str]
) -> None:
    """Raise if a field that the condition takes for a number has a value that is none."""
    for name in sorted(names & summary.no_numbers.keys()):
        line, text = summary.no_numbers[name]
        quoted = json.dumps(text, ensure_ascii=False)
        column = name if re.fullmatch(r"[\w.]+", name) else f'"{name}"'
        cure = f"TRY_CAST({column} AS DOUBLE) in its place, which leaves such records out"
        if re.fullmatch(r"\s*[+-]?\d+,\d+\s*", text):
            cure = f"replace({column}, ',', '.')::DOUBLE in its place, if that is a decimal comma"
        if re.fullmatch(r"\s*[+-]?\d{1,3}(,\d{3})+(\.\d+)?\s*", text):
            cure = f"replace({column}, ',', '')::DOUBLE in its place, if a comma marks thousands"
        if text.endswith("%"):
            cure = f"rtrim({column}, '%')::DOUBLE in its place"
        raise RefusedError(
            f"{file.corpus}/{file_name(file.key)}:{line}: {name} is {quoted}, and "
            f"{clause.setting} needs a number. Mend the value, or write {cure}."
        )


def _runs(
    paths: Sequence[Path],
    numbers: Set[str],
    fields: FieldFile | None,
    corpus: FieldSummary,
    lines: NDArray[Any],
) -> Iterator[tuple[NDArray[np.intp], dict[str, Any]]]:
    """Yield runs of documents, as their places and the columns at these paths."""
    if not fields or not paths:
        yield np.arange(len(lines)), {}
        return
    from dataprep_assets.fields.values import as_numbers

    own, whole = fields.summary.types, corpus.types
    # A number keeps the precision that its own file has.
    is_own = {n: all(str(of[n]).startswith(_NUMBERS) for of in (own, whole)) for n in own}
    types = {name: (own if is_own[name] else whole)[name] for name in map(".".join, paths)}
    for places, table in fields.runs(lines, types):
        columns = {name: table.column(name) for name in types}
        # JSON often holds numbers as text.
        columns |= {
            n: as_numbers(columns[n]) for n in numbers & {*types} if str(types[n]) == "string"
        }
        yield places, nested({path: columns[".".join(path)] for path in paths})


@contextmanager
def _explained(clause: Clause, file: SourceFile, summary: FieldSummary) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.OutOfMemoryException, MemoryError):
        raise DataprepError(
            f"{clause.setting} needs over {_MAX_GIGABYTES} GB of memory on "
            f"{file.corpus}/{file.key}. Write it without making long lists or texts."
        ) from None
    except (duckdb.Error, ValueError) as error:
        problem = str(error).splitlines()[0].rstrip(".")
        fields = f" {fields_found(summary)}" if summary.found else ""
        if problem.startswith("Binder Error") and "VARCHAR" in problem:
            fields += " To read a text as a number, write TRY_CAST(name AS DOUBLE)."
        raise RefusedError(
            f"{clause.setting} cannot be evaluated on {file.corpus}/{file.key}: {problem}.{fields}"
        ) from None
