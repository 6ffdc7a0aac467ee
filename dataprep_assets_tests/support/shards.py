"""Reads datasets with the standard library alone, and says what they should hold."""

import gzip
import io
import json
import struct
import tarfile
from pathlib import Path

import numpy as np

_DECODE = {
    "json": json.loads,
    "txt": json.loads,
    "json.gz": lambda data: json.loads(gzip.decompress(data)),
    "npy": lambda data: np.load(io.BytesIO(data)).tolist(),
}


def manifest(folder):
    return [json.loads(line) for line in Path(folder, "manifest.jsonl").read_text().splitlines()]


def shard_paths(folder):
    return [Path(folder, entry["shard"] + ".tar") for entry in manifest(folder)]


def members(path):
    with tarfile.open(path) as tar:
        return {m.name: _DECODE[m.name.partition(".")[2]](tar.extractfile(m).read()) for m in tar}


def sequences(folder):
    return [ids for path in shard_paths(folder) for ids in members(path).values()]


def records(folder):
    """Of a dataset with `format: documents`."""
    paths = [Path(folder, entry["shard"] + ".jsonl") for entry in manifest(folder)]
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def published_bytes(folder):
    """The manifest, and every file of the build that it names."""
    build = shard_paths(folder)[0].parent
    files = [Path(folder, "manifest.jsonl"), *build.glob("[!.]*")]
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def cut(documents, length):
    """The whole sequences that these documents' ids make, sorted."""
    ids = [token for document in documents for token in document]
    return sorted(ids[start : start + length] for start in range(0, len(ids) - length + 1, length))


def megatron_documents(folder):
    """By the layout of Megatron's .idx file."""
    found = []
    for entry in manifest(folder):
        index, data = (Path(folder, f"{entry['shard']}.{s}").read_bytes() for s in ("idx", "bin"))
        magic, version, code, n, boundaries = struct.unpack("<9sQBQQ", index[:34])
        assert (magic, version, n, boundaries) == (b"MMIDIDX\0\0", 1, entry["num_sequences"], n + 1)
        assert np.frombuffer(index[34 + 12 * n :], "<i8").tolist() == list(range(n + 1))
        lengths = np.frombuffer(index, "<i4", n, 34)
        offsets, dtype = np.frombuffer(index, "<i8", n, 34 + 4 * n), {8: "<u2", 4: "<i4"}[code]
        found += [
            np.frombuffer(data, dtype, *at).tolist() for at in zip(lengths, offsets, strict=True)
        ]
    return found


def llmc_shards(folder):
    """Each shard's ids, by llm.c's header."""
    found = []
    for entry in manifest(folder):
        data = Path(folder, f"{entry['shard']}.bin").read_bytes()
        magic, version, count, *rest = struct.unpack("<256i", data[:1024])
        dtype = {(20240520, 1): "<u2", (20240801, 7): "<u4"}[magic, version]
        found.append(np.frombuffer(data[1024:], dtype).tolist())
        assert (count, any(rest)) == (len(found[-1]), False)
    return found
