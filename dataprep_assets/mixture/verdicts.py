"""The table of verdicts, which says of every document whether a build takes it, and if not, why.

It is Parquet, with a row for each document in the order of the files and of their tables.
docs/reference/selecting.md describes the columns. The labels and thresholds are in the metadata.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.errors import DamagedError, StorageError
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.parts import NO_COPY
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import (
    ArrowTable,
    open_parquet,
    table_of,
    to_arrow,
    to_numpy,
    with_nulls,
    write_parquet,
)
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile

VerdictBatch = Mapping[str, NDArray[Any]]
"""The `codes`, `lines`, `sizes` and the columns of DETAILS of adjacent documents."""
_GROUP_ROWS = 1 << 17
_LEGEND = "dataprep"
_TEXT_COLUMNS = ["corpus", "file", "left_out", "dropped_by", "reason"]


@dataclass(frozen=True)
class Legend:
    labels: dict[str, str]
    """Each reason with its label. A document's code is its reason's number, counted from 1."""
    thresholds: list[Threshold]


@dataclass(frozen=True)
class Verdict:
    """Why one document is left out."""

    reason: str
    label: str
    threshold: Threshold | None
    value: float | None
    kept_document: int | None


def write_verdicts(
    target: Location,
    legend: Legend,
    files: Sequence[SourceFile],
    tokens: Callable[[int], TokenFile | None],
    batches: Iterable[VerdictBatch],
) -> None:
    """Write the table. Its bytes do not depend on how the documents are divided into batches."""
    firsts = np.array([0, *accumulate(file.counts.documents for file in files)])

    def groups() -> Iterator[ArrowTable]:
        for number, batch in enumerate(_in_equal_batches(batches)):
            documents = number * _GROUP_ROWS + np.arange(len(batch["codes"]))
            places = _places(documents, batch["lines"], firsts, files, tokens)
            yield table_of({"document": documents, **places, **_verdict_columns(legend, batch)})

    write_parquet(
        target,
        groups(),
        {_LEGEND: msgspec.json.encode(legend).decode()},
        store_schema=False,
        use_dictionary=_TEXT_COLUMNS,
        column_encoding=dict.fromkeys(["document", "line", "tokens"], "DELTA_BINARY_PACKED"),
        write_statistics=["document"],
        write_page_checksum=True,
    )


def _in_equal_batches(batches: Iterable[VerdictBatch]) -> Iterator[VerdictBatch]:
    pending, rows = list[VerdictBatch](), 0

    def joined() -> VerdictBatch:
        return {name: np.concatenate([batch[name] for batch in pending]) for name in pending[0]}

    for batch in batches:
        pending.append(batch)
        rows += len(batch["codes"])
        while rows >= _GROUP_ROWS:
            whole, rows = joined() if len(pending) > 1 else pending[0], rows - _GROUP_ROWS
            yield {name: column[:_GROUP_ROWS] for name, column in whole.items()}
            pending = [{name: column[_GROUP_ROWS:] for name, column in whole.items()}]
    if rows:
        yield joined()


def _places(
    documents: NDArray[np.int64],
    lines: NDArray[np.int64],
    firsts: NDArray[np.int64],
    files: Sequence[SourceFile],
    tokens: Callable[[int], TokenFile | None],
) -> dict[str, Any]:
    """Return the corpus, the file and the line by which users know these adjacent documents."""
    numbers, lines = firsts.searchsorted(documents, "right") - 1, lines.copy()
    corpora, paths = dict[str, int](), dict[str, int]()
    corpus, path = np.zeros((2, len(documents)), np.int32)
    for number in np.unique(numbers).tolist():
        file, own = files[number], slice(*numbers.searchsorted([number, number + 1]))
        corpus[own] = corpora.setdefault(file.corpus, len(corpora))
        names = [file.key]
        if file.bundle and (table := tokens(number)):
            start = int(documents[own.start] - firsts[number])
            names, lines[own] = table.record_ids(table.rows(start, start + own.stop - own.start)), 1
        path[own] = [paths.setdefault(name, len(paths)) for name in names]
    named = {"corpus": _coded(corpus + 1, [*corpora]), "file": _coded(path + 1, [*paths])}
    return named | {"line": with_nulls(lines, lines == 0)}


def _verdict_columns(legend: Legend, batch: VerdictBatch) -> dict[str, Any]:
    sizes, thresholds = batch["sizes"].astype(np.int64), batch["thresholds"].astype(np.int32)
    return {
        "tokens": with_nulls(sizes, sizes == 0),
        "left_out": _coded(batch["codes"], [*legend.labels]),
        "dropped_by": _coded(thresholds, [threshold.step for threshold in legend.thresholds]),
        "reason": _coded(thresholds, [threshold.reason for threshold in legend.thresholds]),
        "value": batch["values"],
        "kept_document": with_nulls(batch["kept"], batch["kept"] == NO_COPY),
        "cluster_size": with_nulls(batch["cluster_sizes"], batch["cluster_sizes"] == 0),
        "threshold_number": with_nulls(thresholds, thresholds == 0),
    }


def _coded(codes: NDArray[Any], names: Sequence[str]) -> Any:
    """Return the name of each code, counted from 1. The code 0 gives null."""
    import pyarrow as pa

    distinct = {name: number for number, name in enumerate(dict.fromkeys(names))}
    indices = np.array([0, *(distinct[name] for name in names)], np.int32)[codes]
    return pa.DictionaryArray.from_arrays(
        with_nulls(indices, codes == 0), to_arrow([*distinct] or [""])
    )


@contextmanager
def _opened(file: Location) -> Iterator[Any]:
    """Open a build's table, whose pages have checksums of their own."""
    import pyarrow as pa

    try:
        with open_parquet(file.open()) as parquet:
            yield parquet
    except (FileNotFoundError, StorageError):
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError):
        raise DamagedError(file.url, "it cannot be parsed") from None


@lru_cache(4)
def _read_group(file: Location, version: object, number: int) -> tuple[Legend, ArrowTable]:
    """Read a row group. `find` asks for the verdicts of many neighbouring documents in turn."""
    with _opened(file) as parquet:
        legend = msgspec.json.decode(parquet.metadata.metadata[_LEGEND.encode()], type=Legend)
        return legend, parquet.read_row_group(number, use_threads=False)


def read_verdict(file: Location, document: int) -> Verdict | None:
    """Return why a document is left out, or None if the build takes it."""
    legend, group = _read_group(file, file.stat(), document // _GROUP_ROWS)
    if not (rows := group.slice(document % _GROUP_ROWS, 1).to_pylist()):
        raise DamagedError(file.url, "it cannot be parsed")
    (row,) = rows
    if not (reason := row["left_out"]):
        return None
    threshold = legend.thresholds[number - 1] if (number := row["threshold_number"]) else None
    return Verdict(reason, legend.labels[reason], threshold, row["value"], row["kept_document"])


def first_left_out(file: Location, wanted: Mapping[str, int]) -> dict[str, list[int]]:
    """Return the numbers of the first documents with each reason, as many as are wanted."""
    import pyarrow.compute as pc

    documents: dict[str, list[int]] = {reason: [] for reason in wanted}
    if not wanted:
        return documents
    with _opened(file) as parquet:
        for batch in parquet.iter_batches(columns=["document", "left_out"], use_threads=False):
            for reason, numbers in documents.items():
                own = batch["document"].filter(pc.is_in(batch["left_out"], to_arrow([reason])))
                numbers += own[: wanted[reason] - len(numbers)].to_pylist()
            if all(len(documents[reason]) == count for reason, count in wanted.items()):
                break
    return documents


def count_verdicts(file: Location) -> int:
    """Read the whole table back, and return its number of rows."""
    with _opened(file) as parquet:
        return sum(map(len, parquet.iter_batches(use_threads=False)))


def own_outcomes(tables: Sequence[ArrowTable], elsewhere: Sequence[str]) -> ArrowTable:
    """Join a file's outcomes in several sources, taking each document's from its own source.

    `elsewhere` has the reasons with which a source passes a document on to another.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if len(tables) == 1:
        return tables[0]
    is_elsewhere = [to_numpy(pc.is_in(t["left_out"], to_arrow([*elsewhere]))) for t in tables]
    rows = np.argmin(is_elsewhere, axis=0) * len(tables[0]) + np.arange(len(tables[0]))
    return pa.concat_tables(tables).take(to_arrow(rows))


def read_outcomes(file: CheckedFile, ranges: Iterable[range]) -> Iterator[ArrowTable]:
    """Yield, for each range of documents, why each is left out and what dedup says of it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    with open_parquet(file.open()) as parquet:
        read_group = lru_cache(4)(parquet.read_row_group)

        def rows_at(documents: NDArray[np.int64]) -> ArrowTable:
            groups = documents // _GROUP_ROWS
            tables = [
                read_group(number).take(to_arrow(documents[groups == number] % _GROUP_ROWS))
                for number in np.unique(groups).tolist()
            ]
            rows = pa.concat_tables(tables or [read_group(0).slice(0, 0)])
            return rows.take(to_arrow(np.argsort(np.argsort(groups, kind="stable"))))

        for documents in ranges:
            rows = rows_at(np.arange(documents.start, documents.stop))
            is_copy = rows["kept_document"].is_valid()
            kept = rows_at(to_numpy(rows["kept_document"].drop_null()))
            places = to_numpy(is_copy).cumsum() - 1
            kept = kept.take(with_nulls(places, ~to_numpy(is_copy)))
            yield table_of(
                {
                    "left_out": rows["left_out"],
                    "cluster_size": rows["cluster_size"],
                    **{f"kept_{name}": kept[name] for name in ("corpus", "file", "line")},
                    "overlap": pc.if_else(is_copy, rows["value"], None),
                }
            )
