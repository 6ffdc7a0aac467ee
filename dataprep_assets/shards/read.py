"""Reads sequences out of shards."""

import gzip
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from dataprep_assets.corpus.formats.tar_members import MEMBER, read_members
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards import megatron
from dataprep_assets.shards.builds import Build, DatasetInfo
from dataprep_assets.shards.manifest import shard_name
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens import engines
from dataprep_assets.tokens.job import SAMPLE_TOKENS
from dataprep_assets.tokens.spec import Tokenizer

DECODERS: dict[str, Callable[[bytes], Any]] = {
    "json": orjson.loads,
    "txt": orjson.loads,
    "json.gz": lambda data: orjson.loads(gzip.decompress(data)),
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=False),
}


def read_sequence(folder: Location, info: DatasetInfo, place: int) -> list[int]:
    number, row = divmod(place, info.sequences_per_shard)
    name = shard_name(number)
    if info.format == "megatron":
        dtype = megatron.id_type(info.tokenizer.size)
        size = (info.seq_len + 1) * dtype.itemsize
        return list(
            np.frombuffer((folder / f"{name}.bin").read_range(row * size, size), dtype).tolist()
        )
    offsets = (folder / f"{name}.offsets").read_range(row * MEMBER.itemsize, MEMBER.itemsize)
    whole = len(offsets) == MEMBER.itemsize
    if not whole or not (
        data := read_members(folder / f"{name}.tar", np.frombuffer(offsets, MEMBER))[0]
    ):
        raise DataprepError(f"{(folder / name).shown()}.tar is damaged. Run `dataprep verify`.")
    return list(map(int, DECODERS[info.format](data)))


def first_documents(folder: Location, count: int) -> list[dict[str, Any]]:
    with (folder / f"{shard_name(0)}.jsonl").open() as stream:
        return [orjson.loads(line) for _, line in zip(range(count), stream, strict=False)]


def preview(build: Build, tokenizer: Tokenizer) -> str:
    """The start of the first sequence, decoded."""
    if (info := build.info()).format == "documents":
        return str(first_documents(build.folder, 1)[0]["text"][:1000])
    ids = read_sequence(build.folder, info, 0)
    return engines.reference(tokenizer).decode(ids[:SAMPLE_TOKENS])
