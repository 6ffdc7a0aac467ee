"""Works out `percentile(x)` for a dataset's conditions, with no process holding all documents.

The documents are sorted by source and value, through the exchange. A sample gives the buckets'
edges. Equal values are ordered by a seeded hash, so that the top fifth is exactly a fifth.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.rows import RowBucket, Rows, Workspace, rows_of
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.mixture.accounts import Cut
from dataprep_assets.mixture.parts import Part, number_edges
from dataprep_assets.mixture.rules.base import (
    FileDocuments,
    Rule,
    RuleInputs,
    Verdicts,
    judge_files,
)
from dataprep_assets.mixture.rules.conditions import Clause, Conditions
from dataprep_assets.mixture.rules.stored_columns import StoredColumns, stored_columns
from dataprep_assets.project.conditions import Percentile
from dataprep_assets.report.wording import amount

_VALUES = "ranked_values"
_SAMPLES_PER_BUCKET = 128
_TIE_SALT, _SAMPLE_SALT = np.uint64(0x5851F42D4C957F2D), np.uint64(0x14057B7EF767814F)
_SIGN = np.uint64(1 << 63)


class PercentileRule(Rule):
    """Drops nothing. It follows cleaning, and ranks the documents that are left."""

    setting = "percentile"

    def __init__(self, clauses: Sequence[Clause]) -> None:
        self.labels, self._clauses = {}, clauses

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        stored, space = stored_columns(inputs), inputs.space
        conditions = space.pool.submit(partial(Conditions, self._clauses, stored)).result()
        sources = {name: number for number, name in enumerate(inputs.settings.sources)}
        uses = [(clause, own) for clause in self._clauses for own in clause.condition.percentiles]
        for column in dict.fromkeys(percentile.column for _, percentile in uses):
            same = [(clause, own) for clause, own in uses if own.column == column]
            judges = {
                number: _Values(conditions, clause, percentile, columns)
                for clause, percentile in same
                for number, columns in enumerate(stored)
                if clause.reads(columns.file)
            }
            parts, given = list(map(_without_values, parts)), inputs.settings.sample_columns
            parts, _ = judge_files(parts, inputs, judges, given)
            parts = _with_percentiles(parts, column, sources, space)
            cuts = {(s, cut) for clause, own in same for s in clause.sources for cut in own.cuts}
            lowest = space.pool.map([partial(_lowest, part, column, cuts) for part in parts])
            for source, cut in sorted(cuts, key=lambda pair: (sources[pair[0]], pair[1])):
                if values := [own[source, cut] for own in lowest if (source, cut) in own]:
                    inputs.report.cuts.append(
                        Cut(source, same[0][1].argument.sql, cut, amount(min(values)))
                    )
        return parts


@dataclass(frozen=True)
class _Values:
    conditions: Conditions
    clause: Clause
    percentile: Percentile
    stored: StoredColumns

    def checked(self) -> "_Values":
        return replace(self, stored=self.stored.checked())

    def __call__(self, documents: FileDocuments) -> Verdicts:
        argument = replace(self.clause, condition=self.percentile.argument)
        values = self.conditions.numbers(argument, self.stored, documents)
        return Verdicts({}, columns={_VALUES: np.where(documents.usable, values, np.nan)})


def _without_values(part: Part) -> Part:
    return replace(part, columns={n: file for n, file in part.columns.items() if n != _VALUES})


def _values_of(part: Part) -> NDArray[np.float64]:
    return part[_VALUES] if _VALUES in part.columns else np.full(part.stop - part.first, np.nan)


def _with_percentiles(
    parts: Sequence[Part], column: str, sources: Mapping[str, int], space: Workspace
) -> list[Part]:
    one_in = max(1, space.task_rows // 2 // _SAMPLES_PER_BUCKET)
    sampled = space.pool.map([partial(_sample, part, sources, one_in) for part in parts])
    counts = np.sum([own for _, own in sampled], axis=0)
    step = max(1, space.task_rows // 2 // one_in)
    edges = np.sort(np.concatenate([sample for sample, _ in sampled]))[step::step]
    loads = [partial(_by_bucket, part, sources, edges) for part in parts]
    with space.exchanged(loads, 5, list(range(len(edges) + 2))) as buckets:
        firsts = np.cumsum([0, *map(len, buckets)]).tolist()
        loads = [partial(_ranked, *pair, counts) for pair in zip(buckets, firsts, strict=False)]
        with space.exchanged(loads, 2, number_edges(parts)) as by_part:
            pairs = zip(parts, by_part, strict=True)
            return space.pool.map([partial(_with_column, *pair, column) for pair in pairs])


def _sort_keys(part: Part, sources: Mapping[str, int]) -> Rows:
    """Return the source, the value, the tie-breaker and the number of each document to rank."""
    # Adding 0 turns -0.0 into 0.0. The bits are then flipped so that they sort as the values do.
    values, source = _values_of(part) + 0.0, np.empty(part.stop - part.first, np.uint64)
    for name, own in part.by_source().items():
        source[own] = sources[name]
    bits = values.view(np.uint64)
    ordered = np.where(bits & _SIGN, ~bits, bits | _SIGN)
    ties = splitmix64(part["ranks"] + _TIE_SALT)
    return np.asarray(rows_of(source, ordered, ties, part.numbers)[~np.isnan(values)])


def _as_strings(keys: Rows) -> NDArray[Any]:
    """Return each row as bytes, which NumPy compares in the order of the columns."""
    return np.ascontiguousarray(keys.astype(">u8")).view("S32").ravel()


def _sample(
    part: Part, sources: Mapping[str, int], one_in: int
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return a sample of the sort keys, and the number of documents to rank in each source."""
    keys = _sort_keys(part, sources)
    is_sampled = splitmix64(keys[:, 3] + _SAMPLE_SALT) % np.uint64(one_in) == 0
    return _as_strings(keys[is_sampled]), np.bincount(keys[:, 0].astype(int), None, len(sources))


def _by_bucket(part: Part, sources: Mapping[str, int], edges: NDArray[Any]) -> Iterator[Rows]:
    keys = _sort_keys(part, sources)
    yield rows_of(edges.searchsorted(_as_strings(keys)), *keys.T)


def _ranked(bucket: RowBucket, first: int, counts: NDArray[np.intp]) -> Iterator[Rows]:
    """Yield each document's number and percentile, given how many lie in earlier buckets."""
    rows = bucket.read()
    rows = rows[np.lexsort(rows.T[:0:-1])]
    source = rows[:, 1].astype(np.intp)
    lower = first + np.arange(len(rows)) - (counts.cumsum() - counts)[source]
    yield rows_of(rows[:, 4], (lower / counts[source]).view(np.uint64))


def _with_column(part: Part, bucket: RowBucket, column: str) -> Part:
    percentiles, rows = np.full(part.stop - part.first, np.nan), bucket.read()
    percentiles[bucket.places_of(rows)] = rows[:, 1].view(np.float64)
    return part.with_columns(**{column: percentiles})


def _lowest(
    part: Part, column: str, cuts: set[tuple[str, float]]
) -> dict[tuple[str, float], float]:
    """Return, for each source and cut, the lowest value in a part that is at the cut or above."""
    values, percentiles, places = _values_of(part), part[column], part.by_source()
    above = {
        (source, cut): values[own][percentiles[own] >= cut]
        for source, cut in cuts
        if (own := places.get(source))
    }
    return {key: float(own.min()) for key, own in above.items() if len(own)}
