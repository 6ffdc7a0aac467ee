"""Finds two datasets that take the same documents, although a budget leaves others unused.

The documents are counted from the builds' tables of verdicts when either build is published, and
the count is stored. No later command reads a table for it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import ProjectWarning
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import UNSELECTED
from dataprep_assets.mixture.rules.conditions import WHERE_REASONS
from dataprep_assets.mixture.rules.repeat import NO_COPIES
from dataprep_assets.project.settings import Settings
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.shards.builds.build import VERDICTS, Build, current_build
from dataprep_assets.storage import stored
from dataprep_assets.storage.columns import open_parquet, to_arrow, to_numpy
from dataprep_assets.storage.location import Location

_UNWANTED_REASONS = (*WHERE_REASONS, NO_COPIES)
"""The reasons that leave a document free for another dataset, unlike being a duplicate or noise."""
# If several of a dataset's sources share a corpus, a document's lowest outcome is the one to go by.
_TAKEN, _BEYOND_BUDGET, _UNFIT, _UNWANTED = range(4)
_Outcomes = NDArray[np.uint8]
_File = tuple[str, str, str]
"""A file's corpus, its key and the hash of its tokens."""


@dataclass(frozen=True)
class _Reused:
    documents: int
    """How many documents both builds take from `corpora`, which all have unused ones."""
    corpora: list[str]
    second_has_spare: bool
    """Whether the second build's budget could take unused ones. Otherwise the first's could."""


@dataclass(frozen=True)
class Reuse:
    """Two datasets that share a corpus and are not linked by `after`. One or both have a budget."""

    datasets: tuple[str, str]
    after: tuple[Sequence[str], Sequence[str]]
    """What the `after` of each dataset names already."""

    def count_copies(self, layout: Layout, pool: Pool) -> None:
        """Count and store the documents that both published builds take."""
        first, second = (current_build(layout.datasets / name) for name in self.datasets)
        # The other dataset may not be built yet. Its own build then makes the comparison.
        if not first or not second:
            return
        # A build keeps its id when unused documents come or go, so an earlier count may be wrong.
        file = layout.sources / _count_name(first, second)
        if reused := pool.submit(partial(_count_reused, first, second)).result():
            stored.save(file, reused)
        else:
            file.remove()

    def describe(self, reused: _Reused, others: int) -> str:
        first, second = self.datasets
        later = int(reused.second_has_spare)
        after = [*self.after[later], self.datasets[1 - later]]
        value = f"[{', '.join(after)}]" if after[1:] else after[0]
        more = f" (as with {counted(others, 'other pair')} of datasets)" if others else ""
        return (
            f"{first} and {second} take the same {counted(reused.documents, 'document')} of "
            f"{some_of(reused.corpora)}, and leave others unused{more}. If one model trains on "
            f"both, give {self.datasets[later]} after: {value}"
        )


def reuses(settings: Settings) -> Iterator[Reuse]:
    datasets = settings.datasets
    corpora = {
        name: set(settings.corpora_in(dataset.sources)) for name, dataset in datasets.items()
    }
    earlier = {
        name: {link.partition("/")[0] for link in settings.earlier_than(name)} for name in datasets
    }
    for first, second in combinations(datasets, 2):
        linked = first in earlier[second] or second in earlier[first]
        budgeted = datasets[first].has_budget or datasets[second].has_budget
        if budgeted and not linked and corpora[first] & corpora[second]:
            yield Reuse((first, second), (datasets[first].after, datasets[second].after))


def reuse_notes(pairs: Sequence[Reuse], dataset: str, layout: Layout) -> list[str]:
    """Return one note on all the project's reused documents, if this dataset takes any of them."""
    if not any(dataset in pair.datasets for pair in pairs):
        return []
    build_of = cache(lambda name: current_build(layout.datasets / name))
    # One listing spares opening the other datasets in a project that has nothing to report.
    counts, own = {name for name in layout.sources.names() if "-" in name}, build_of(dataset)
    if not own or not any(own.id in name for name in counts):
        return []
    found = []
    for pair in pairs:
        first, second = map(build_of, pair.datasets)
        if first and second and (name := _count_name(first, second)) in counts:
            with suppress(DataprepError, OSError):
                found.append((pair, stored.load(layout.sources / name, _Reused)))
    if not any(dataset in pair.datasets for pair, _ in found):
        return []
    (pair, reused), *others = found
    return [ProjectWarning(pair.describe(reused, len(others)))]


def _count_name(first: Build, second: Build) -> str:
    """Return the name of the stored count. `gc` removes it with either build."""
    return f"{first.id}-{second.id}.json"


def _count_reused(first: Build, second: Build) -> _Reused | None:
    """Compare two builds, a file at a time. Return None if there is nothing to warn of."""
    both, spare = defaultdict[str, int](int), (set[str](), set[str]())
    # A table that is missing or damaged is for `verify` to report, and must not fail this build.
    try:
        if not _leaves_documents(first) or not _leaves_documents(second):
            return None
        rows = _rows_by_file(first), _rows_by_file(second)
        with _outcomes(first.folder / VERDICTS) as one, _outcomes(second.folder / VERDICTS) as two:
            for file in (file for file in rows[0] if file in rows[1]):
                corpus = file[0]
                ours = np.min([one(own) for own in rows[0][file]], axis=0)
                theirs = np.min([two(own) for own in rows[1][file]], axis=0)
                both[corpus] += int(((ours == _TAKEN) & (theirs == _TAKEN)).sum())
                for corpora, own, other in ((spare[0], ours, theirs), (spare[1], theirs, ours)):
                    if np.isin(other[own == _BEYOND_BUDGET], [_BEYOND_BUDGET, _UNWANTED]).any():
                        corpora.add(corpus)
    except (DataprepError, OSError, ValueError):
        return None
    for side in (1, 0):
        if names := [corpus for corpus, count in both.items() if count and corpus in spare[side]]:
            return _Reused(sum(both[corpus] for corpus in names), names, side == 1)
    return None


def _leaves_documents(build: Build) -> bool:
    """Return whether a build leaves any document that another dataset could take."""
    reasons = {UNSELECTED, *_UNWANTED_REASONS}
    left_out = (
        item for source in build.info().mixture.values() for item in source.left_out.items()
    )
    return any(size.documents for reason, size in left_out if reason in reasons)


def _rows_by_file(build: Build) -> dict[_File, list[range]]:
    """Return each file's rows in the table of verdicts, once for each source that lists it."""
    rows, start = defaultdict[_File, list[range]](list), 0
    for file in build.source_files():
        if count := file.counts.documents:
            rows[file.corpus, file.key, file.digest].append(range(start, start + count))
        start += count
    return rows


@contextmanager
def _outcomes(verdicts: Location) -> Iterator[Callable[[range], _Outcomes]]:
    """Yield a function that reads the outcomes of adjacent documents from a table of verdicts."""
    import pyarrow.compute as pc

    with open_parquet(verdicts.open()) as parquet:
        size = parquet.metadata.row_group(0).num_rows

        @lru_cache(4)
        def group(number: int) -> _Outcomes:
            reasons = parquet.read_row_group(number, ["left_out"], use_threads=False)["left_out"]
            places = to_numpy(pc.index_in(reasons, to_arrow([UNSELECTED, *_UNWANTED_REASONS])))
            cases = [to_numpy(reasons.is_null().cast("uint8")) == 1, places == 0, places > 0]
            return np.select(cases, [_TAKEN, _BEYOND_BUDGET, _UNWANTED], _UNFIT).astype(np.uint8)

        def read(rows: range) -> _Outcomes:
            groups = map(group, range(rows.start // size, rows[-1] // size + 1))
            return np.concatenate(list(groups))[rows.start % size :][: len(rows)]

        yield read
