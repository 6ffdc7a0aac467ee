"""Reads a build back, with readers other than its writer, and compares it with its records."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.errors import explain
from dataprep_assets.shards import megatron
from dataprep_assets.shards.builds import CHECKSUM_MODULUS, Build, DatasetInfo
from dataprep_assets.shards.documents import checksum_of
from dataprep_assets.shards.manifest import Shard
from dataprep_assets.shards.read import DECODERS
from dataprep_assets.shards.tar import sequence_key
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Fault:
    file: str
    problem: str


@dataclass(frozen=True)
class _Read:
    fault: Fault | None
    checksum: int = 0


def verify(build: Build, pool: Pool, advance: Advance = lambda sequences: None) -> list[Fault]:
    info, shards = build.info(), build.shards()
    tasks = [partial(_read, build.folder, info, shard, n) for n, shard in enumerate(shards)]
    read = pool.map(tasks, advance)
    faults = [one.fault for one in read if one.fault]
    if not faults and sum(one.checksum for one in read) % CHECKSUM_MODULUS != info.checksum:
        faults.append(Fault("dataset.json", "the shards do not add up to its checksum"))
    if imbalance := info.imbalance():
        faults.append(Fault("dataset.json", imbalance))
    whole, rest = divmod(info.sequences, info.sequences_per_shard)
    sizes = [info.sequences_per_shard] * whole + [rest] * bool(rest)
    if [shard.num_sequences for shard in shards] != sizes:
        problem = f"it does not list {info.sequences:,} sequences in {len(sizes):,} shards"
        faults.append(Fault("manifest.jsonl", problem))
    return faults


def _read(folder: Location, info: DatasetInfo, shard: Shard, number: int) -> _Read:
    file = folder
    try:
        for suffix, expected in shard.files.items():
            file = folder / f"{shard.shard}.{suffix}"
            _check_bytes(file, expected.bytes, expected.sha256)
        if info.format == "documents":
            sums = list(_documents(file))
        elif info.format == "megatron":
            sums = list(_checked(_megatron(folder, shard, info), info))
        else:
            file = folder / f"{shard.shard}.tar"
            sums = list(_checked(_tar(file, info.format, number * info.sequences_per_shard), info))
        if len(sums) != shard.num_sequences:
            raise ValueError(f"it holds {len(sums):,} sequences, not {shard.num_sequences:,}")
    except Exception as error:  # Whatever stops a reader is a fault of the shard.
        return _Read(Fault(file.name, str(error) if type(error) is ValueError else explain(error)))
    finally:
        progress.advance(shard.num_sequences)
    return _Read(None, sum(sums))


def _checked(sequences: Iterator[NDArray[Any]], info: DatasetInfo) -> Iterator[int]:
    for count, ids in enumerate(sequences, 1):
        if ids.shape != (info.seq_len + 1,) or ids.dtype.kind not in "iu":
            raise ValueError(f"sequence {count} is not {info.seq_len + 1} integers")
        if ids.min() < 0 or ids.max() >= info.tokenizer.size:
            raise ValueError(f"sequence {count} has an id outside the vocabulary")
        yield int(ids.sum())


def _documents(file: Location) -> Iterator[int]:
    with file.open() as stream:
        for count, line in enumerate(stream, 1):
            if not orjson.loads(line).get("text"):
                raise ValueError(f"line {count} has no text")
            yield checksum_of([line])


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


def _tar(file: Location, suffix: str, first: int) -> Iterator[NDArray[Any]]:
    from webdataset.tariterators import group_by_keys, tar_file_expander

    with file.open() as stream:
        samples = group_by_keys(tar_file_expander([{"url": file.name, "stream": stream}]))
        for place, sample in enumerate(samples, first):
            if sample["__key__"] != sequence_key(place) or suffix not in sample:
                raise ValueError(f"{sample['__key__']} is not {sequence_key(place)}.{suffix}")
            yield np.asarray(DECODERS[suffix](sample[suffix]))


def _megatron(folder: Location, shard: Shard, info: DatasetInfo) -> Iterator[NDArray[Any]]:
    dtype, length = megatron.id_type(info.tokenizer.size), info.seq_len + 1
    if (folder / f"{shard.shard}.idx").read() != megatron.index(shard.num_sequences, length, dtype):
        raise ValueError("the index does not describe the shard's sequences")
    with (folder / f"{shard.shard}.bin").open() as stream:
        while data := stream.read(length * dtype.itemsize):
            yield np.frombuffer(data, dtype)
