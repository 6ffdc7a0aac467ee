"""Reads datasets with the standard library alone, and says what they should hold."""

import gzip
import io
import json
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
