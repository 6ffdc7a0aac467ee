"""Finds the usable image-text tars and their indexes."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from dataprep_assets.corpus.formats.image_records import UNPACK, is_compressed, samples_of
from dataprep_assets.corpus.formats.tar_members import scan
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import explain
from dataprep_assets.images.index import row_of
from dataprep_assets.images.manifest import MANIFEST, read_listed
from dataprep_assets.images.tars import find_tars, unpack_note
from dataprep_assets.loader.numbering import cached_index
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat

_THREADS = 8
# Give this another name when a fix changes the scans, which outlast an installation.
_INDEX_KIND = "samples"


@dataclass(frozen=True)
class IndexedShard:
    tar: Location
    size: int
    index: Location
    samples: int
    scanned: Stat | None = None
    """The tar's stat when it was scanned, to detect a change if the index has no checksums."""


@dataclass
class FoundShards:
    shards: list[IndexedShard] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """A message for each tar that is left out in whole or in part, with the reason."""
    build: Location | None = None


class _Summary(msgspec.Struct):
    samples: int
    faults: list[str]


def find_shards(patterns: Sequence[str], share: float) -> FoundShards:
    """Find the shards of an indexed set, or find bare tars and index them.

    Indexing starts `share` of the way through the tars, so ranks with one cache divide the work.
    """
    first = locate(patterns[0])
    manifest = first if first.name == MANIFEST else first / MANIFEST
    if len(patterns) == 1 and not set("{*") & set(patterns[0]) and manifest.stat():
        return _from_manifest(manifest)
    tars = find_tars(patterns, ".", allow_packed=True)
    if tars.packed_beside:
        warnings.warn(f"Not matched: {unpack_note(tars.packed_beside)}.", stacklevel=2)
    start = int(share * len(tars.files))
    with ThreadPoolExecutor(_THREADS) as threads:
        done = list(threads.map(_index_tar, tars.files[start:] + tars.files[:start]))
    shards = FoundShards(faults=[f"{name} is missing" for name in tars.missing])
    if tars.packed:
        shards.faults.insert(0, unpack_note(tars.packed))
    for indexed in done[len(done) - start :] + done[: len(done) - start]:
        shards.shards += indexed.shards
        shards.faults += indexed.faults
    return shards


def _index_tar(file: InputFile) -> FoundShards:
    """Return a tar's shard and faults from the index cache. Scan its headers the first time."""
    tar = file.location
    with cached_index(tar, file.stat, _INDEX_KIND) as index:
        summary_file, summary = index.parent / f"{index.name}.json", None
        with suppress(FileNotFoundError, msgspec.DecodeError):
            summary = msgspec.json.decode(summary_file.read(), type=_Summary)
        if not summary or not index.stat():
            try:
                with tar.open() as stream:
                    scanned = scan(stream)
                    damage = scanned.damage and (
                        UNPACK if is_compressed(stream) else scanned.damage
                    )
            except FileNotFoundError as error:
                return FoundShards(faults=[f"{tar.shown()}: {explain(error)}"])
            samples = samples_of(scanned.members)
            rows = [row_of(sample) for sample in samples if not sample.fault]
            faults = [damage] if damage else []
            if bad := [ascii(sample.fault)[1:-1] for sample in samples if sample.fault]:
                faults.append(f"{len(bad):,} unpaired ({bad[0]})")
            summary = _Summary(len(rows), faults if faults or rows else ["it holds no sample"])
            index.write(b"".join(rows))
            summary_file.write(msgspec.json.encode(summary))
    shard = IndexedShard(tar, file.stat.size, index, summary.samples, file.stat)
    shards = [shard] if summary.samples else []
    return FoundShards(shards, [f"{tar.shown()}: {fault}" for fault in summary.faults])


def _from_manifest(manifest: Location) -> FoundShards:
    listed, folder = read_listed(manifest), manifest.parent
    build = listed[0].build
    folder = folder.parent if folder.name == build else folder
    tars = [locate(row.tar, folder.real().url) for row in listed]
    indexes = Layout(folder.real().parent.parent).cache_dir("index")
    with ThreadPoolExecutor(4 * _THREADS) as threads:
        stats = list(threads.map(lambda tar: tar.stat(), tars))
    shards = FoundShards(build=folder / build)
    for row, tar, stat in zip(listed, tars, stats, strict=True):
        changed = stat and stat.size != row.bytes and "it has changed since it was indexed"
        if fault := row.fault or changed or (not stat and "it is missing"):
            shards.faults.append(f"{tar.shown()}: {fault}")
            continue
        if row.bad:
            shards.faults.append(f"{tar.shown()}: {row.bad:,} corrupt or unpaired")
        if row.samples:
            index = indexes.entry(row.index).file("index")
            shards.shards.append(IndexedShard(tar, row.bytes, index, row.samples))
    return shards
