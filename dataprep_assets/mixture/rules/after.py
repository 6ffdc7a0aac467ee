"""`after`: finds the texts that an earlier dataset has taken or held out."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.rows import LoadRows, RowBucket, Rows, Workspace, rows_of
from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.dedup.exact import first_copies, later_copies
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.parts import Part, Totals, number_edges
from dataprep_assets.mixture.rules.base import Rule, RuleInputs
from dataprep_assets.tokens.token_file import TokenFile, text_hashes

USED = "used"

OriginOf = Callable[[SourceFile], Hashable]
"""Gives equal values for files that hold the same texts at the same lines before cleaning."""

_READERS = 8
# In the exchange, a row of an own document has _UNUSED plus the document's number.
_TRAINED, _HELD_OUT, _UNUSED = range(3)


@dataclass(frozen=True)
class UsedDocuments:
    """The documents on one side of a dataset, with the token files that give any, by number."""

    extents: Extents
    files: Mapping[int, TokenFile]
    sources: Sequence[SourceFile] = ()
    variants: Mapping[int, Sequence[TokenFile]] = field(default_factory=dict)
    """For some of the files, token files of the same input with its text cleaned another way."""

    def with_variants(
        self, others: Sequence[tuple[SourceFile, TokenFile]], origin_of: OriginOf
    ) -> "UsedDocuments":
        by_origin = defaultdict[Hashable, list[tuple[SourceFile, TokenFile]]](list)
        for other in others:
            by_origin[origin_of(other[0])].append(other)
        variants = {
            number: [t for f, t in by_origin[origin_of(own)] if f.digest != own.digest]
            for number, own in enumerate(self.sources)
            if number in self.files
        }
        return replace(self, variants=variants)

    @property
    def max_texts(self) -> int:
        variants = (variant for some in self.variants.values() for variant in some)
        return sum(file.documents for file in [*self.files.values(), *variants])

    def divided(self, limit: int) -> Iterator["UsedDocuments"]:
        """Yield the documents in groups of whole files, of up to `limit` if possible."""
        groups, held = list[list[int]](), limit + 1
        for number, file in self.files.items():
            if (held := held + file.documents) > limit:
                groups.append([])
                held = file.documents
            groups[-1].append(number)
        for some in groups:
            files = {number: self.files[number] for number in some}
            variants = {number: self.variants.get(number, ()) for number in some}
            yield UsedDocuments(self.extents.with_files(min(some), max(some)), files, (), variants)

    def hashes(self) -> Iterator[Indices]:
        """Yield the hashes of the documents' texts, a file at a time."""

        def read(number: int) -> Indices:
            table = self.files[number].read_table()
            taken = table[self.extents.copies(number, table["end"].astype(int)) > 0]
            variants = (variant.read_table() for variant in self.variants.get(number, ()))
            same = (variant[np.isin(variant["line"], taken["line"])] for variant in variants)
            return text_hashes(np.concatenate([taken, *same]))

        numbers = list(self.files)
        with ThreadPoolExecutor(_READERS) as threads:
            for at in range(0, len(numbers), _READERS):
                yield from threads.map(read, numbers[at : at + _READERS])


@dataclass(frozen=True)
class Earlier:
    """A dataset that another one comes after."""

    training: UsedDocuments
    validation: UsedDocuments | None

    def with_variants(
        self, others: Sequence[tuple[SourceFile, TokenFile]], origin_of: OriginOf
    ) -> "Earlier":
        """Also count the documents at the same lines of the same inputs, whose texts differ."""
        held_out = self.validation.with_variants(others, origin_of) if self.validation else None
        return Earlier(self.training.with_variants(others, origin_of), held_out)


def require_cleaned_alike(name: str, build: Earlier, files: Sequence[SourceFile]) -> None:
    """Raise if a build took texts that are now cleaned another way, and so have other hashes."""
    now = defaultdict[Hashable, set[object]](set)
    for file in files:
        now[file.corpus].add(file.rewriter)
        now[file.key, file.counts.records].add(file.rewriter)
    for file in (
        file for side in (build.training, build.validation) if side for file in side.sources
    ):
        rewriters = now[file.corpus] | now[file.key, file.counts.records]
        if file.selected.documents and rewriters - {file.rewriter}:
            raise RefusedError(
                f"after: {name} cleaned {file.corpus}/{file.key} another way, so its documents "
                "cannot be known by their text. Clean it as before, or keep the earlier corpus and "
                "dataset in the project, and name that dataset without a build."
            )


class TextSet:
    """The texts of some documents, at 16 bytes each."""

    def __init__(self, documents: Iterable[UsedDocuments]) -> None:
        each = (hashes for some in documents for hashes in some.hashes())
        hashes = np.concatenate([np.empty((0, 2), np.uint64), *each])
        order = np.argsort(hashes[:, 0])
        self._first, self._second = hashes[order, 0], hashes[order, 1]

    def holds(self, hashes: Indices) -> NDArray[np.bool_]:
        is_held, pending = np.zeros(len(hashes), np.bool_), np.arange(len(hashes))
        places = np.searchsorted(self._first, hashes[:, 0])
        # Different texts may share their first word, so each entry with that word is tried in turn.
        while len(pending := pending[places[pending] < len(self._first)]):
            pending = pending[self._first[places[pending]] == hashes[pending, 0]]
            is_held[pending] = self._second[places[pending]] == hashes[pending, 1]
            pending = pending[~is_held[pending]]
            places[pending] += 1
        return is_held


class AfterRule(Rule):
    setting = "after"
    needs = ("hashes",)

    def __init__(self, names: Sequence[str], find: Callable[[RuleInputs], list[Earlier]]) -> None:
        """Set up the rule. `find` returns what the named datasets and builds have used."""
        self.labels = {USED: f"Taken or held out by {' or '.join(names)}"}
        self._names, self._find = names, find

    def named_values(self) -> NamedValues:
        return {"after": self._names}

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        parts = _without_used(parts, self._find(inputs), inputs.space)
        totals, settings = Totals.of(parts), inputs.settings
        used = totals.size(USED).documents
        if used and not any(totals.for_training(name).documents for name in settings.sources):
            raise RefusedError(
                f"no document is left after {' and '.join(settings.after)}, with {used:,} taken or "
                "held out already. Leave some with a budget there (keep), or add other sources "
                "here."
            )
        return parts


def _without_used(parts: list[Part], earlier: Sequence[Earlier], space: Workspace) -> list[Part]:
    """Leave out the texts that are used, which meet their copies in the exchange.

    The column `used` also marks the documents that another reason leaves out.
    """
    sides = [(dataset.training, _TRAINED) for dataset in earlier]
    sides += [(dataset.validation, _HELD_OUT) for dataset in earlier if dataset.validation]
    loads: list[LoadRows] = [partial(_own_texts, part) for part in parts]
    loads += [
        partial(_earlier_texts, some, mark, space.task_rows)
        for taken, mark in sides
        for some in taken.divided(space.task_rows)
    ]
    texts = parts[-1].stop + sum(taken.max_texts for taken, _ in sides)
    with space.exchanged(loads, 3, space.hash_edges(texts)) as by_hash:
        loads = [partial(_matches, bucket) for bucket in by_hash]
        with space.exchanged(loads, 2, number_edges(parts)) as matches:
            return space.pool.map([partial(_without, *p) for p in zip(parts, matches, strict=True)])


def _own_texts(part: Part) -> Iterator[Rows]:
    # Only the first copy in each part is sent, so no text can fill a bucket.
    hashes = part["hashes"]
    yield rows_of(*hashes.T, part.numbers + np.uint64(_UNUSED))[~later_copies(hashes)]


def _earlier_texts(taken: UsedDocuments, mark: int, limit: int) -> Iterator[Rows]:
    hashes = np.concatenate(list(taken.hashes()))
    for some in np.array_split(hashes, 1 + len(hashes) // limit):
        yield rows_of(*some[~later_copies(some)].T, mark)


def _matches(bucket: RowBucket) -> Iterator[Rows]:
    """Yield the number of each own document whose text is used, with how it is used."""
    rows = bucket.read()
    rows = rows[np.argsort(rows[:, 2])]
    hashes, marks = rows[:, :2], rows[:, 2]
    least = marks[first_copies(hashes)]
    matched = (marks >= _UNUSED) & (least < _UNUSED)
    yield rows_of(marks[matched] - np.uint64(_UNUSED), least[matched])


def _without(part: Part, matches: RowBucket) -> Part:
    marks = matches.least(np.full(len(matches.keys), _UNUSED, np.uint64))
    marks = marks[first_copies(part["hashes"])]
    # A text that both datasets hold out is still unseen.
    used = (marks == _TRAINED) | ((marks == _HELD_OUT) & ~part["held_out"])
    return part.without(used, USED).with_columns(used=used)
