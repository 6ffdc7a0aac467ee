"""Writes the shards and the segments that are missing, and reuses those that are stored."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import RefusedError
from dataprep_assets.shards.builder import add_spans, describe, draft_build, write_shards
from dataprep_assets.shards.builds.build import FILES, INFO, SEGMENT_DESCRIPTION, Build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER
from dataprep_assets.shards.inspect.verify import (
    has_sound_shards,
    has_sound_spans,
    known_defect,
    remember_faults,
)
from dataprep_assets.shards.pack.recipe import Draft
from dataprep_assets.shards.segment_builder import Segment
from dataprep_assets.shards.shuffle.write import WrittenShards
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.reads import read_each

BeginWriting = Callable[[int, str], Advance]
"""Starts showing the progress of the writing, given its amount and its unit."""
REUSED = (MANIFEST, INFO, FILES)
"""The files that are taken from an earlier build of the same shards."""
_SEGMENTS_AT_ONCE = 16


@dataclass(frozen=True)
class StoredShards:
    layout: Layout
    pool: Pool
    unsound: Callable[[Iterable[Location]], list[Location]]
    """Returns those of some published files that differ from what the receipts say."""

    def ensure_segments(
        self, segments: Sequence[Segment], folder: Location, begin: BeginWriting
    ) -> tuple[list[Build], list[str]]:
        """Write the missing or damaged segments. Return all segments, and the written ones' ids."""
        builds = {Build(folder / SEGMENTS_FOLDER / s.id): s for s in segments if s.has_records}
        if not builds:
            raise RefusedError("no segment has enough tokens for a sequence. Raise segment_tokens.")
        reused = (build.folder / name for build in builds for name in REUSED)
        unsound = {file.parent for file in self.unsound(reused)}
        with_spans = segments[0].recipe.settings.holds_sequences
        defects = read_each(
            lambda b: known_defect(self.layout, b, SEGMENT_DESCRIPTION, with_spans), [*builds]
        )
        missing = [
            b for b, defect in zip(builds, defects, strict=True) if defect or b.folder in unsound
        ]
        advance = begin(sum(len(builds[build].tokens) for build in missing), "tok")

        def make(build: Build) -> None:
            own = (segment := builds[build]).recipe.extents.parent
            self.pool.submit(segment.write_extents).result()
            draft = draft_build(segment.recipe, own, self.pool)
            written = self.ensure_shards(build, draft, own, lambda *_: advance)
            describe(build, draft, written, None, self.pool)
            remember_faults(self.layout, build, [])
            own.remove_tree()

        if missing:
            self.pool.release_memory()
        # A segment may have too few shards to keep all workers busy.
        threads = ThreadPoolExecutor(min(_SEGMENTS_AT_ONCE, self.pool.workers + 1))
        try:
            for future in [threads.submit(copy_context().run, make, build) for build in missing]:
                future.result()
        finally:
            threads.shutdown(cancel_futures=True)
        return list(builds), [build.id for build in missing]

    def forget_unsound_files(self, build: Build) -> set[str]:
        """Return the names of a build's damaged REUSED files. A damaged files.json is removed."""
        unsound = {file.name for file in self.unsound(build.folder / name for name in REUSED)}
        if FILES in unsound:
            # Without its list of files, a build gets new extents too.
            (build.folder / FILES).remove()
        return unsound

    def ensure_shards(
        self,
        build: Build,
        draft: Draft,
        scratch: Location,
        begin: BeginWriting,
    ) -> WrittenShards:
        """Write a build's shards, unless they are all there already."""
        is_sound = self.forget_unsound_files(build) <= {FILES} and has_sound_shards(
            self.layout, build
        )
        if not is_sound and not draft.info.segment:
            self.pool.release_memory()
        if draft.info.holds_sequences and not (is_sound and has_sound_spans(self.layout, build)):
            add_spans(build, draft, scratch, self.pool)
        if is_sound:
            return WrittenShards(build.shards(), build.info().checksum)
        tokens, records = draft.info.selected.tokens, draft.info.sequences
        advance = begin(tokens, "tok")
        return write_shards(
            build, draft, scratch, self.pool, lambda done: advance(-(-done * tokens // records))
        )
