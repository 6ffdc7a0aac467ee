"""Reads a build back, with other code than wrote it, and checks it against its own metadata."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.model.damage import known_damage, note_damage
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Begin, no_display
from dataprep_assets.errors import DamagedError, DataprepError, StorageError, explain
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.verdicts import count_verdicts
from dataprep_assets.report.wording import some_of
from dataprep_assets.shards.builds import spans
from dataprep_assets.shards.builds.build import (
    CARD,
    CHECKSUM_MODULUS,
    DESCRIPTION,
    EXTENTS,
    FILES,
    INFO,
    TOKENIZER_FOLDER,
    VERDICTS,
    Build,
    DatasetInfo,
    open_build,
)
from dataprep_assets.shards.builds.manifest import MANIFEST, Shard
from dataprep_assets.shards.builds.segments import FROM_A_BUILD, interleaved, missing_name
from dataprep_assets.shards.formats import FORMATS, format_of
from dataprep_assets.shards.pack.sequence_spans import check_spans
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import count_json_lines

_WRONG_CHECKSUM = "the shards do not add up to its checksum"


@dataclass(frozen=True)
class Fault:
    file: str
    problem: str


@dataclass(frozen=True)
class _ShardCheck:
    fault: Fault | None
    checksum: int = 0


def verify(build: Build, pool: Pool, begin: Begin = no_display) -> list[Fault]:
    described = verify_description(build)
    if {INFO, MANIFEST} & {fault.file for fault in described}:
        return described
    info, shards = build.info(), build.shards()
    if info.segments:
        return _verify_segments(build, pool, begin("verify", info.sequences, "seq")) + described
    # Sound spans would not fit counts that are wrong.
    with_spans = info.holds_sequences and not info.imbalance() and build.has_spans()
    check = partial(_check_shard, build.folder, info, with_spans)
    tasks = [partial(check, shard, number) for number, shard in enumerate(shards)]
    read = pool.map(tasks, begin("verify", info.sequences, "seq"))
    faults = [result.fault for result in read if result.fault]
    if not faults and sum(result.checksum for result in read) % CHECKSUM_MODULUS != info.checksum:
        faults.append(Fault("dataset.json", _WRONG_CHECKSUM))
    if imbalance := info.imbalance():
        faults.append(Fault("dataset.json", imbalance))
    sizes = [len(info.sharding.places(number)) for number in range(info.sharding.shards)]
    if [shard.num_sequences for shard in shards] != sizes:
        problem = f"it does not list {info.sequences:,} sequences in {len(sizes):,} shards"
        faults.append(Fault("manifest.jsonl", problem))
    return faults + described


def _verify_segments(build: Build, pool: Pool, advance: Advance) -> list[Fault]:
    info, segments = build.info(), build.segments()
    with ThreadPoolExecutor(pool.workers) as threads:
        each = threads.map(lambda own: verify(own, pool, lambda *_: advance), segments)
        faults = [
            Fault(f"{FROM_A_BUILD}{segment.id}/{fault.file}", fault.problem)
            for segment, own in zip(segments, each, strict=True)
            for fault in own
        ]
    if faults:
        return faults
    shards = interleaved(build.id, [(segment.id, segment.shards()) for segment in segments])
    if build.shards() != shards:
        faults.append(Fault(MANIFEST, "it does not list the shards of its segments"))
    elif name := missing_name(build.folder, shards):
        faults.append(Fault(name, "it is missing, or is not the link to its shard"))
    checksum = sum(segment.info().checksum for segment in segments) % CHECKSUM_MODULUS
    if problem := info.imbalance() or (checksum != info.checksum and _WRONG_CHECKSUM):
        faults.append(Fault(INFO, problem))
    return faults


def verify_description(build: Build) -> list[Fault]:
    """Check the files that describe a build against each other, which needs no receipt."""
    faults = []

    def check(name: str, is_sound: Callable[[], object]) -> None:
        try:
            if not is_sound():
                faults.append(Fault(name, f"it does not agree with {INFO}"))
        except DamagedError as error:
            faults.append(Fault(name, error.problem))
        except FileNotFoundError:
            faults.append(Fault(name, "it is missing"))
        except StorageError:
            raise
        except (DataprepError, ValueError):
            faults.append(Fault(name, "it cannot be parsed"))

    check(INFO, lambda: build.info().format in FORMATS and _has_shards(build.info()))
    check(MANIFEST, build.shards)
    if faults:
        return faults
    info, folder = build.info(), build.folder
    left_out = [source.left_out for source in info.mixture.values()]
    check(FILES, lambda: sum((f.selected for f in build.source_files()), Size()) == info.selected)
    check(EXTENTS, lambda: Extents.open(folder / EXTENTS).digest())
    if not info.segment:
        check(CARD, lambda: (folder / CARD).read().rstrip().endswith(b"</html>"))
    if (folder / VERDICTS).stat():
        check(VERDICTS, lambda: count_verdicts(folder / VERDICTS) == info.accounts.documents)
    for drops in (kind.drops for kind in KINDS.values() if kind.drops and kind.drops.listed_in):
        if sizes := [
            account[why] for account in left_out for why in drops.reasons if why in account
        ]:
            file, count = folder / str(drops.listed_in), sum(sizes, Size()).documents
            check(file.name, partial(_has_lines, file, count))
    return faults


def _has_shards(info: DatasetInfo) -> bool:
    return info.sequences_per_shard > 0 and info.shards > 0


def _has_lines(file: Location, count: int) -> bool:
    return count_json_lines(file) == count


def _check_shard(
    folder: Location, info: DatasetInfo, with_spans: bool, shard: Shard, number: int
) -> _ShardCheck:
    """Check a shard's files and records, and return its first fault or else its checksum."""
    file = folder
    try:
        for suffix, expected in shard.files.items():
            file = folder / f"{shard.shard}.{suffix}"
            _check_bytes(file, expected.bytes, expected.sha256)
        file = folder / f"{shard.shard}.{format_of(info).suffix}"
        sums = list(format_of(info).read_back(folder, info, number))
        if len(sums) != shard.num_sequences:
            raise ValueError(f"it holds {len(sums):,} sequences, not {shard.num_sequences:,}")
        if with_spans:
            file = spans.spans_file(folder, number)
            check_spans(folder, info, number)
    except DamagedError as error:
        return _ShardCheck(Fault(error.url.rpartition("/")[2], error.problem))
    except FileNotFoundError:
        return _ShardCheck(Fault(file.name, "it is missing"))
    except StorageError:
        raise  # A store that does not answer says nothing of the shard.
    except Exception as error:  # Whatever else stops a reader is a fault of the shard.
        problem = str(error) if type(error) is ValueError else explain(error)
        return _ShardCheck(Fault(file.name, problem))
    finally:
        progress.advance(shard.num_sequences)
    return _ShardCheck(None, sum(sums))


def _check_bytes(file: Location, size: int, sha256: str) -> None:
    if not (stat := file.stat()):
        raise ValueError("it is missing")
    if stat.size != size:
        raise ValueError(f"it has {stat.size:,} bytes, not {size:,}")
    digest = hashlib.sha256()
    with file.open() as stream:
        while chunk := stream.read(4 << 20):
            digest.update(chunk)
    if digest.hexdigest() != sha256:
        raise ValueError("its checksum differs from the manifest's")


def remember_faults(layout: Layout, build: Build, faults: Sequence[Fault]) -> None:
    """Record what `verify` found, so that the dataset is stale until the build is sound."""
    note_damage(layout, build.folder, {fault.file: fault.problem for fault in faults})
    # Other builds may share a damaged segment, so it gets a note of its own.
    for name in {
        fault.file.split("/")[2] for fault in faults if fault.file.startswith(FROM_A_BUILD)
    }:
        prefix = f"{FROM_A_BUILD}{name}/"
        own = {f.file.removeprefix(prefix): f.problem for f in faults if f.file.startswith(prefix)}
        note_damage(layout, build.segment(name).folder, own)


def known_defect(
    layout: Layout, build: Build, also: Sequence[str] = DESCRIPTION, with_spans: bool = False
) -> str | None:
    """Say what a listing shows to be wrong with a build, or what `verify` last found."""
    damage = [
        f"{file} is damaged: {why}" for file, why in known_damage(layout, build.folder).items()
    ]
    return build.defect(also, with_spans) or some_of(damage, 3) or None


def has_sound_shards(layout: Layout, build: Build) -> bool:
    """Return whether a build needs at most a new description."""
    lists = {kind.drops.listed_in for kind in KINDS.values() if kind.drops}
    damaged = known_damage(layout, build.folder).keys() - {*DESCRIPTION, VERDICTS, *lists}
    damaged = {name for name in damaged if not name.startswith(f"{TOKENIZER_FOLDER}/")}
    if build.defect(also=()):
        return False
    if build.info().holds_sequences:
        damaged -= _spans_of(build)
    if damaged:
        return False
    # If the build's two manifests differ, there is no telling which has the right checksums.
    with suppress(DataprepError):
        return open_build(build.folder.parent) != build or build.is_published()
    return True


def has_sound_spans(layout: Layout, build: Build) -> bool:
    wanted = _spans_of(build)
    return wanted <= set(build.folder.names()) - known_damage(layout, build.folder).keys()


def _spans_of(build: Build) -> set[str]:
    return {spans.spans_file(build.folder, shard).name for shard in range(build.info().shards)}
