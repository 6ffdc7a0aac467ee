"""Reads sequences out of shards."""

import gzip
import io
import tarfile
from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from dataprep_assets.shards import megatron
from dataprep_assets.shards.builds import Build
from dataprep_assets.tokens import engines
from dataprep_assets.tokens.job import SAMPLE_TOKENS
from dataprep_assets.tokens.spec import Tokenizer

DECODERS: dict[str, Callable[[bytes], Any]] = {
    "json": orjson.loads,
    "txt": orjson.loads,
    "json.gz": lambda data: orjson.loads(gzip.decompress(data)),
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=False),
}


def preview(build: Build, tokenizer: Tokenizer) -> str:
    """The start of the first sequence, decoded."""
    info, name = build.info(), build.shards()[0].shard
    if info.format == "documents":
        with (build.folder / f"{name}.jsonl").open() as stream:
            return str(orjson.loads(stream.readline())["text"][:1000])
    if info.format == "megatron":
        dtype = megatron.id_type(info.tokenizer.size)
        data = (build.folder / f"{name}.bin").read_range(0, (info.seq_len + 1) * dtype.itemsize)
        ids = np.frombuffer(data, dtype)
    else:
        with (build.folder / f"{name}.tar").open() as stream:
            member = tarfile.TarInfo.frombuf(stream.read(tarfile.BLOCKSIZE), "ascii", "strict")
            ids = np.asarray(DECODERS[info.format](stream.read(member.size)))
    return engines.reference(tokenizer).decode(ids[:SAMPLE_TOKENS].tolist())
