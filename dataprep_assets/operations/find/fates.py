"""Says what became of the documents that a search found, in each dataset's published build."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.mixture.accounts import VALIDATION, DocumentRow
from dataprep_assets.mixture.rules.conditions import WHERE_REASONS
from dataprep_assets.operations.listed_builds import ListedBuilds
from dataprep_assets.operations.training_steps import Training, TrainingStep
from dataprep_assets.report.wording import some_of
from dataprep_assets.search.files import Match
from dataprep_assets.search.query import Query
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.inspect.trace import Span
from dataprep_assets.storage.location import Location

NOT_BUILT, CHANGED, UNKNOWN = "not_built", "changed_since_build", "unknown"
NOT_TAKEN, DROPPED_TAIL = "not_taken", "dropped_tail"


@dataclass(frozen=True, repr=False)
class Fate:
    """What became of a document in one dataset."""

    left_out: str | None
    """Why the training set lacks it, or why that cannot be told. None if the set has it."""
    why: str | None = None
    """The same in words."""
    keys: tuple[str, ...] = ()
    """The sequences of the training set that hold a part of it."""
    matching_keys: tuple[str, ...] = ()
    """Those of them that hold a part of the text that was searched for."""
    validation_keys: tuple[str, ...] = ()
    steps: tuple[TrainingStep, ...] | None = None
    """When the loader yields those sequences. This is None if no loader reads the dataset."""
    build: str | None = None
    stale: bool = False
    """Whether the project, as it is now, may give another build."""

    def __repr__(self) -> str:
        steps = [str(step.step) for step in self.steps or ()]
        lists = {"keys": self.keys, "validation_keys": self.validation_keys, "steps": steps}
        values = [f"left_out={self.left_out!r}"]
        values += [f"{name}=[{some_of([*own], 3)}]" for name, own in lists.items() if own]
        values += ["stale=True"] if self.stale else []
        return f"Fate({', '.join(values)})"


@dataclass(frozen=True)
class FoundDocument:
    corpus: str
    partition: str
    file: str
    line: int
    """This and `file` are how users know the document. They differ from the match's in a bundle."""
    match: Match


TokenDigests = Mapping[tuple[str, str], str]
"""The hash of each current token file, by its corpus and its partition."""


class BuildReader:
    """Looks documents up in one build."""

    def __init__(self, listed: ListedBuilds, build: Build, scratch: Location) -> None:
        self.listed, self.build = listed, build
        self.tracer = listed.with_verdicts(build, scratch)
        self._numbers = defaultdict[tuple[str, str], list[int]](list)
        self._by_digest = defaultdict[tuple[str, str], list[int]](list)
        for number, file in enumerate(self.tracer.files):
            self._numbers[file.corpus, file.key].append(number)
            self._by_digest[file.corpus, file.digest].append(number)
        # Documents come file by file, and a file is listed once for each source that takes it.
        self._table = lru_cache(4)(self._read_table)

    def _read_table(self, number: int) -> NDArray[np.void]:
        return self.tracer.tokens(number).read_table()

    @cached_property
    def corpora(self) -> set[str]:
        return {file.corpus for file in self.tracer.files}

    def files_changed(self, digests: TokenDigests) -> list[str]:
        """Return the files that gave the build documents, and that would now give other tokens."""
        current = {(corpus, digest) for (corpus, _), digest in digests.items()}
        used = (file for file in self.tracer.files if file.selected.documents)
        changed = (file for file in used if (file.corpus, file.digest) not in current)
        return list(dict.fromkeys(f"{file.corpus}/{file.name}" for file in changed))

    def rows_of(self, document: FoundDocument, digests: TokenDigests) -> list[DocumentRow] | None:
        """Return a document's rows, or None if the build has read another version of its file."""
        name, match = (document.corpus, document.partition), document.match
        files = self.tracer.files
        numbers, digest = self._numbers.get(name, []), digests.get(name, "")
        same = [number for number in numbers if files[number].digest == digest]
        if not numbers and (copies := self._by_digest.get((document.corpus, digest))):
            # The file may have been renamed.
            same = [number for number in copies if files[number].key == files[copies[0]].key]
        if same:
            return [
                DocumentRow(number, row)
                for number in same
                for row in np.flatnonzero(self._table(number)["line"] == match.line).tolist()
            ]
        # A file that has changed still has most of its documents, perhaps on other lines.
        rows = []
        for number in numbers:
            table = self._table(number)
            equal = np.flatnonzero(table["text_hash"] == np.void(match.text_hash))
            unmoved = equal[table["line"][equal] == match.line]
            rows += [DocumentRow(number, int(row)) for row in [*unmoved, *equal][:1]]
        return rows or None

    def spans_of(self, rows: Sequence[DocumentRow]) -> list[list[Span]]:
        if self.tracer.info.format == "documents":
            return []
        return [list(self.tracer.spans_of(row)) for row in rows]

    def fate_of(self, document: FoundDocument, digests: TokenDigests, query: Query) -> Fate:
        if (rows := self.rows_of(document, digests)) is None:
            why = "This build has not read it as it is now. It may hold an earlier version."
            return Fate(CHANGED, why)
        if not rows:
            return Fate(NOT_TAKEN, "Its record was rejected, or is not of this dataset's kind.")
        spans = self.spans_of(rows)
        if not (keys := _keys(spans)):
            return self._without_sequences(rows)
        runs = (run for own in spans for run in _runs(own))
        matching = {
            run[at].key for run in runs for at in query.pieces_with_match([s.text for s in run])
        }
        return Fate(None, None, keys, tuple(key for key in keys if key in matching))

    def _without_sequences(self, rows: Sequence[DocumentRow]) -> Fate:
        tracer = self.tracer
        has_verdicts = tracer.verdicts and tracer.verdicts.stat()
        account = tracer.info.mixture[tracer.files[rows[0].file].source]
        if not has_verdicts and any(size.documents for size in account.left_out.values()):
            return Fate(UNKNOWN, tracer.why_absent(rows[0]))
        reasons = {}
        for row in rows:
            if not (verdict := tracer.verdict_of(row) if has_verdicts else None):
                is_in = tracer.info.format == "documents"
                return Fate(None) if is_in else Fate(DROPPED_TAIL, tracer.why_absent(row))
            reasons[row] = verdict.reason
        # Of several sources that share a corpus, a document belongs to one.
        row = min(rows, key=lambda row: reasons[row] in WHERE_REASONS)
        return Fate(reasons[row], tracer.why_absent(row))


def _keys(spans: Sequence[Sequence[Span]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(span.key for own in spans for span in own))


def _runs(spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Put a document's spans into runs that continue each other, one run for each of its copies."""
    by_offset = defaultdict[int, list[Span]](list)
    for span in spans:
        by_offset[span.offset].append(span)
    for offset in sorted(by_offset):
        while by_offset[offset]:
            run = [by_offset[offset].pop(0)]
            while following := by_offset[run[-1].offset + run[-1].end - run[-1].start]:
                run.append(following.pop(0))
            yield run


@dataclass(frozen=True)
class BuiltDataset:
    """A dataset's training build, with its validation builds and the loader that reads it."""

    training: BuildReader
    validation: Sequence[BuildReader]
    loader: Training | None
    digests: TokenDigests
    stale: bool

    def fate_of(self, document: FoundDocument, query: Query) -> Fate:
        reader = self.training
        fate = reader.fate_of(document, self.digests, query)
        for held_out in self.validation if fate.left_out == VALIDATION else ():
            there = held_out.fate_of(document, self.digests, query)
            why = f"{fate.why} The validation set lacks it too: {there.why}"
            fate = replace(
                fate, why=why if there.left_out else fate.why, validation_keys=there.keys
            )
        if self.loader:
            samples = reader.listed.samples_of(reader.build, fate.keys)
            fate = replace(fate, steps=self.loader.steps_of(samples))
        return replace(fate, build=reader.build.id, stale=self.stale)
