"""Traces a build that is made of segments, through a tracer for each of them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from dataprep_assets.mixture.accounts import DocumentRow, SourceFile
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.shards.builds.build import Build, DatasetInfo
from dataprep_assets.shards.builds.manifest import Shard
from dataprep_assets.shards.builds.segments import segment_and_number
from dataprep_assets.shards.formats import open_stream
from dataprep_assets.shards.inspect.trace import Span, Tracer
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_Run = tuple[str, range]
"""A segment's id, and some of its places."""


def tracer_of(
    build: Build,
    info: DatasetInfo,
    shards: Sequence[Shard],
    extents: Extents,
    files: Sequence[SourceFile],
    tokens: Callable[[int], TokenFile],
    tokenizer: Tokenizer,
) -> Tracer:
    given = build.folder, info, extents, files, tokens, tokenizer
    if info.segments:
        return _SegmentedTracer(*given, shards=shards)
    stream = open_stream(build.folder, info, shards) if info.holds_whole_documents else None
    return Tracer(*given, stream)


@dataclass(frozen=True)
class _SegmentedTracer(Tracer):
    """Its places number the sequences as a loader does, shard by shard.

    Whole documents leave a short sequence at the end of each segment. Those are numbered last.
    """

    shards: Sequence[Shard] = ()
    _opened: dict[str, Tracer] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def _numbers(self) -> dict[tuple[str, str, str], int]:
        return {_name_of(file): number for number, file in enumerate(self.files)}

    def _segment(self, name: str) -> Tracer:
        if name not in self._opened:
            build = Build(self.folder).segment(name)
            files, extents = build.files_and_extents()

            def tokens(number: int) -> TokenFile:
                return self.tokens(self._numbers[_name_of(files[number])])

            described = build, build.info(), build.shards(), extents, files
            self._opened[name] = tracer_of(*described, tokens, self.tokenizer)
        return self._opened[name]

    @cached_property
    def _runs(self) -> list[_Run]:
        """Return the places of each shard's whole sequences, and then those of the short ones."""
        runs, shard_of = list[_Run](), map(segment_and_number, self.shards)
        for shard, (name, number) in zip(self.shards, shard_of, strict=True):
            first = number * self.info.sequences_per_shard
            places = range(first, first + shard.num_sequences)
            if self.info.holds_whole_documents and (stream := self._segment(name).stream):
                places = stream.whole_sequences(number, self.info.seq_len + 1)
            runs.append((name, places))
        for segment in (self.info.segments or ()) if self.info.holds_whole_documents else ():
            tracer = self._segment(segment.id)
            runs.append((segment.id, range(tracer.info.loader_sequences, tracer.sequences)))
        return runs

    @cached_property
    def _run_starts(self) -> list[int]:
        return [0, *accumulate(len(places) for _, places in self._runs)]

    @property
    def first_folder(self) -> Location:
        return Build(self.folder).segment(self._runs[0][0]).folder

    @property
    def sequences(self) -> int:
        return self._run_starts[-1]

    def keys_in(self, shard: int) -> range:
        is_last = shard == len(self.shards) - 1
        return range(self._run_starts[shard], self._run_starts[-1 if is_last else shard + 1])

    def place_of(self, key: str) -> int | None:
        name, dash, rest = key.partition("-")
        if not dash:
            return super().place_of(key)
        runs = [number for number, (segment, _) in enumerate(self._runs) if segment == name]
        place = self._segment(name).place_of(rest) if runs else None
        places = ((self._run_starts[number], self._runs[number][1]) for number in runs)
        return next(
            (
                first + own.index(place)
                for first, own in places
                if place is not None and place in own
            ),
            None,
        )

    def spans(self, place: int) -> Iterator[Span]:
        number = bisect_right(self._run_starts, place) - 1
        name, places = self._runs[number]
        return self._segment(name).spans(places[place - self._run_starts[number]])

    def spans_of(self, document: DocumentRow) -> Iterator[Span]:
        wanted = _name_of(self.files[document.file])
        for segment in self.info.segments or ():
            tracer = self._segment(segment.id)
            for number, file in enumerate(tracer.files):
                if _name_of(file) == wanted:
                    yield from tracer.spans_of(DocumentRow(number, document.row))


def _name_of(file: SourceFile) -> tuple[str, str, str]:
    return file.source, file.corpus, file.key
