"""Finds where documents start in sequences, and which source each is from. No id is looked at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.errors import LoaderError
from dataprep_assets.loader.numbering import ShardRange
from dataprep_assets.mixture.extents import PADDING, Extents, Rows
from dataprep_assets.mixture.order import permute
from dataprep_assets.shards.builds.build import Build, DatasetInfo, used_numbers
from dataprep_assets.shards.builds.spans import read_spans, spans_file
from dataprep_assets.shards.builds.stream import Stream
from dataprep_assets.shards.inspect.provenance import CachedTokenFiles, layout_around
from dataprep_assets.shards.pack.sequence_spans import needs_tables, spans_of
from dataprep_assets.shards.pack.stream_range import StreamRange, TokenFiles
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Boundaries:
    """The parts of documents and of padding that fill some sequences, laid end to end."""

    starts: NDArray[np.int64]
    sources: NDArray[np.int32]
    """Each part's source, or PADDING."""

    @classmethod
    def joined(cls, runs: Sequence["Boundaries"], sizes: Sequence[int]) -> "Boundaries":
        if len(runs) == 1:
            return runs[0]
        offsets = np.cumsum([0, *sizes[:-1]])
        starts = [run.starts + offset for run, offset in zip(runs, offsets, strict=True)]
        return cls(np.concatenate(starts), np.concatenate([run.sources for run in runs]))


class _Spans(Protocol):
    def read(self, run: ShardRange) -> Rows:
        """Return the spans of a run of sequences, with starts that count from the run's."""


@dataclass(frozen=True)
class _StoredSpans:
    folder: Location
    length: int

    def read(self, run: ShardRange) -> Rows:
        start, stop = run.first * self.length, (run.first + run.count) * self.length
        spans = read_spans(spans_file(self.folder, run.shard), start, stop).copy()
        spans["start"] -= start
        return spans


@dataclass(frozen=True)
class _StreamSpans:
    stream: Stream
    length: int

    def read(self, run: ShardRange) -> Rows:
        return self.stream.spans(run.first * self.length, (run.first + run.count) * self.length)


@dataclass(frozen=True)
class _DerivedSpans:
    """Works out the spans of a build that lacks their files, at several reads for each sequence."""

    info: DatasetInfo
    extents: Extents
    files: TokenFiles | None
    """Without the token files, a span may hold several documents of one file."""

    def read(self, run: ShardRange) -> Rows:
        info, length, rows = self.info, self.info.seq_len + 1, []
        places = np.array(info.sharding.places(run.shard)[run.first :][: run.count], np.uint64)
        for row, number in enumerate(permute(places, info.sequences, info.seed, True).tolist()):
            stream_range = StreamRange(
                number * length, (number + 1) * length, self.extents, self.files or {}
            )
            rows.append(spans_of(stream_range, length, self.files is not None))
            rows[-1]["start"] += row * length
        return np.concatenate(rows)


@dataclass(frozen=True)
class BoundaryReader:
    """Reads the boundaries of one build."""

    spans: _Spans
    sources: NDArray[np.int32] | None
    """The source of each file that the spans name, followed by PADDING. None spares reading it."""

    def read(self, run: ShardRange) -> Boundaries:
        spans = self.spans.read(run)
        files = spans["file"]
        sources = np.minimum(files, 0) if self.sources is None else self.sources[files]
        return Boundaries(np.maximum(spans["start"], 0), sources)


def open_boundaries(
    build: Build, stream: Stream | None, masks: bool, sources: Sequence[str] | None
) -> BoundaryReader:
    """Open a build's boundaries. `sources` has the names to number its sources by, if wanted."""
    info, numbers = build.info(), None
    if sources is not None:
        files = build.source_files()
        named = [sources.index(files[number].source) for number in used_numbers(files)]
        numbers = np.array([*named, PADDING], np.int32)
    if stream:
        return BoundaryReader(_StreamSpans(stream, info.seq_len + 1), numbers)
    if not build.defect((), with_spans=True):
        return BoundaryReader(_StoredSpans(build.folder, info.seq_len + 1), numbers)
    return BoundaryReader(_derived_spans(build, info, masks), numbers)


def _derived_spans(build: Build, info: DatasetInfo, masks: bool) -> _DerivedSpans:
    files, extents = build.files_and_extents()
    used = used_numbers(files)
    extents = extents.renumbered(used, range(len(used)))
    if not masks or not needs_tables(info):
        return _DerivedSpans(info, extents, None)
    layout, wanted = layout_around(build), [files[number] for number in used]
    cached = CachedTokenFiles.of(layout, info, files).only(wanted) if layout else None
    if not cached or not cached.are_present():
        raise LoaderError(
            f"{build.folder} does not say where its documents lie, which masks need, and its token "
            "files are not in a cache beside it. Run `dataprep build` again in its project: that "
            "adds a .spans file for each shard, and changes no shard."
        )
    return _DerivedSpans(info, extents, cached)
