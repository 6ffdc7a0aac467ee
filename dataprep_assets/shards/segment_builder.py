"""Makes the recipes of a dataset's segments, and the description of the build that joins them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from msgspec import UNSET, to_builtins

from dataprep_assets.mixture.accounts import Mixture, SegmentAccount, Size, SourceAccount
from dataprep_assets.mixture.extents import Extents, Rows, write_extents
from dataprep_assets.shards.builder import info_of
from dataprep_assets.shards.builds.build import CHECKSUM_MODULUS, Build, DatasetInfo, SegmentInfo
from dataprep_assets.shards.builds.manifest import Shard
from dataprep_assets.shards.builds.segments import interleaved
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.shards.pack.recipe import Draft, Recipe
from dataprep_assets.shards.shuffle.write import WrittenShards
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location

_ELSEWHERE = "not_in_this_segment"


@dataclass(frozen=True)
class Segment:
    recipe: Recipe
    """What the segment is made from, once `write_extents` has written the recipe's extents."""
    has_records: bool
    """Whether it has enough tokens for a sequence. If not, they are dropped like any tail."""
    whole: Location
    """The extents of the whole dataset."""
    tokens: range
    numbers: Sequence[int]
    """The numbers that its files have in the whole dataset."""

    @property
    def id(self) -> str:
        return self.recipe.segment

    def write_extents(self) -> None:
        def batches() -> Iterator[Rows]:
            for rows in Extents.open(self.whole).batches(self.tokens):
                rows["file"] = np.searchsorted(self.numbers, rows["file"])
                yield rows

        write_extents(self.recipe.extents, batches())


def segments_of(recipe: Recipe, version: int, scratch: Location) -> Iterator[Segment]:
    """Yield a dataset's segments with their ids. This reads no file."""
    accounts, format = recipe.mixture.segments or (), FORMATS[recipe.settings.format]
    starts = accumulate((account.tokens for account in accounts), initial=0)
    for number, (account, start) in enumerate(zip(accounts, starts, strict=False)):
        numbers = sorted(account.files)
        own = replace(
            recipe,
            mixture=_mixture_of(recipe.mixture, account),
            extents=scratch / f"segment-{number}" / "given",
            tokens=[recipe.tokens[n] for n in numbers],
            origins=[recipe.origins[n] for n in numbers],
        )
        info = info_of(own, format.capacity(own, account.tokens))
        # Its description is never written again, so all that the description says is in its id.
        described = to_builtins([info, own.mixture.files]), format.identity(info, own.origins)
        name = fingerprint(version, account.extents, *described, own.pad)[:16]
        tokens = range(start, start + account.tokens)
        yield Segment(
            replace(own, segment=name), info.sequences > 0, recipe.extents, tokens, numbers
        )


def _mixture_of(whole: Mixture, account: SegmentAccount) -> Mixture:
    files = [replace(whole.files[n], selected=size) for n, size in sorted(account.files.items())]
    sources = {}
    for name in dict.fromkeys(file.source for file in files):
        read = sum((file.counts.size for file in files if file.source == name), Size())
        selected = sum((file.selected for file in files if file.source == name), Size())
        rest, source = read - selected, whole.sources[name]
        elsewhere = Size(max(0, rest.documents), max(0, rest.tokens))
        trained = UNSET if source.trained_tokens is UNSET else account.trained_tokens.get(name, 0)
        joined = UNSET if source.joined_documents is UNSET else account.documents_in_stream[name]
        sources[name] = SourceAccount(
            read, {_ELSEWHERE: elsewhere}, elsewhere - rest, UNSET, trained, joined
        )
    return Mixture(files, sources, account.extents)


def joined_build(
    recipe: Recipe, segments: Sequence[Segment], stored: Sequence[Build], folder: Location
) -> tuple[Build, Draft, WrittenShards]:
    """Return the build that consists of these segments. `stored` are those that have shards."""
    build = Build(folder / fingerprint([segment.id for segment in segments])[:16])
    infos, shards = [own.info() for own in stored], [(own.id, own.shards()) for own in stored]
    info = info_of(recipe, FORMATS[recipe.settings.format].capacity(recipe, 0))

    def total(name: str) -> int:
        return sum(getattr(own, name) or 0 for own in infos)

    skipped = sum(len(segment.tokens) for segment in segments if not segment.has_records)
    info = replace(
        info,
        sequences=total("sequences"),
        shards=total("shards"),
        sequences_per_shard=max(own.sequences_per_shard for own in infos),
        dropped_tokens=total("dropped_tokens") + skipped,
        padding_tokens=total("padding_tokens"),
        cut_documents=None if infos[0].cuts is None else total("cut_documents"),
        cuts=None if infos[0].cuts is None else total("cuts"),
        segments=[_summary(own, listed) for own, (_, listed) in zip(infos, shards, strict=True)],
    )
    written = WrittenShards(interleaved(build.id, shards), total("checksum") % CHECKSUM_MODULUS)
    return build, Draft(recipe, info.checked(), Extents.open(recipe.extents)), written


def _summary(info: DatasetInfo, shards: Sequence[Shard]) -> SegmentInfo:
    size = sum(file.bytes for shard in shards for file in shard.files.values())
    sources = {name: source.tokens for name, source in info.sources.items()}
    return SegmentInfo(info.build, info.shards, size, sources)
