"""Unpacks a .bin or .ftz file into arrays. It checks every size, since the kernels do not."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dataprep_assets.clean.kernels.embeddings import dictionary_slots
from dataprep_assets.clean.kernels.texts import Array

HIERARCHICAL, NEGATIVE_SAMPLING, SOFTMAX, ONE_VS_ALL = range(1, 5)
HEADER_FILE = "header.json"

_MAGIC, _SUPERVISED, _CENTROIDS = 793712314, 3, 256
_MAX_BUCKETS, _MAX_NGRAM, _MAX_WIDTH = 100_000_000, 64, 1 << 14
_CHUNK_VALUES = 1 << 22
_ENTRY = re.compile(rb"([^\0]*+)\0(.{8})(.)", re.DOTALL)
_DAMAGED = "it is cut off or damaged"


class BadModelError(Exception):
    """The message says what is wrong with the file."""


@dataclass(frozen=True)
class ModelHeader:
    labels: list[str]
    label_counts: list[int]
    loss: int
    words: int
    buckets: int
    shortest_subword: int
    longest_subword: int
    word_ngrams: int


@dataclass(frozen=True)
class _Matrix:
    height: int
    rows: Callable[[slice], Array]


class _ModelReader:
    def __init__(self, data: Any) -> None:
        self.data, self.at = data, 0

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.array("u1", struct.calcsize(f"<{layout}")).data)

    def array(self, kind: str, count: int) -> Array:
        start, self.at = self.at, self.at + count * np.dtype(kind).itemsize
        _require(start <= self.at <= len(self.data))
        return np.frombuffer(self.data, kind, count, start)

    def entry(self) -> tuple[bytes, int, bool]:
        """Read a word or a label, its count, and whether it is a label."""
        if not (match := _ENTRY.match(self.data, self.at)):
            raise BadModelError(_DAMAGED)
        self.at = match.end()
        return match[1], int.from_bytes(match[2], "little"), match[3] != b"\0"


def _require(condition: object, problem: str = _DAMAGED) -> None:
    if not condition:
        raise BadModelError(problem)


def unpack(data: Any, folder: Path) -> None:
    """Write a model's header and arrays to a folder. `data` is a buffer with the file's bytes."""
    _require(data[:15] != b"version https:/", "it is a Git LFS pointer. Run `git lfs pull`")
    _require(data[:4] == struct.pack("<i", _MAGIC), "it is not a .bin or .ftz file of fastText")
    reader = _ModelReader(data)
    _, version, width, ngrams, loss, kind, buckets, shortest, longest = reader.numbers("3i16x6i12x")
    _require(version in (11, 12), f"its format has version {version}, not 11 or 12")
    _require(kind == _SUPERVISED, "it holds word vectors, and no classifier")
    # The classifiers of version 11 name a subword length, but have no subwords.
    longest, ngrams = max(0, longest) if version == 12 else 0, max(1, ngrams)
    _require(HIERARCHICAL <= loss <= ONE_VS_ALL and 0 < width <= _MAX_WIDTH)
    _require(buckets > 0 or (buckets == longest == 0 and ngrams == 1))
    _require(buckets <= _MAX_BUCKETS, f"it has over {_MAX_BUCKETS:,} buckets")
    _require(max(longest, ngrams) <= _MAX_NGRAM, f"its n-grams are over {_MAX_NGRAM} long")
    words, labels, counts, hashed_rows = _unpack_dictionary(reader, buckets, folder)
    (is_quantized,) = reader.numbers("?")
    inputs = _matrix(reader, width, is_quantized)
    outputs = _matrix(reader, width, reader.numbers("?")[0] and is_quantized)
    _require(inputs.height == words + hashed_rows and outputs.height == len(labels))
    _unpack_weights(inputs, outputs.rows(slice(None)), folder)
    header = ModelHeader(labels, counts, loss, words, buckets, shortest, longest, ngrams)
    (folder / HEADER_FILE).write_bytes(msgspec.json.encode(header))


def _unpack_dictionary(
    reader: _ModelReader, buckets: int, folder: Path
) -> tuple[int, list[str], list[int], int]:
    """Return the number of words, the labels, their counts, and the number of rows for hashes."""
    size, words, label_count, kept_buckets = reader.numbers("3i8xq")
    _require(words >= 0 and label_count > 0 and size == words + label_count <= len(reader.data))
    letters, bounds, labels, counts = bytearray(), np.zeros(size + 1, np.int64), [], []
    for number in range(size):
        name, count, is_label = reader.entry()
        _require(is_label == (number >= words))
        letters += name
        bounds[number + 1] = len(letters)
        if is_label:
            labels.append(name.decode(errors="replace"))
            counts.append(min(count, 1 << 48))
    kept = reader.array("<i4", 2 * max(0, kept_buckets)).reshape(-1, 2)
    _require(((kept >= 0) & (kept < [buckets, kept_buckets])).all())
    bucket_rows = np.full(buckets if kept_buckets >= 0 else 0, -1, np.int32)
    bucket_rows[kept[:, 0]] = kept[:, 1]
    packed = np.frombuffer(letters, np.uint8)
    np.save(folder / "letters", packed)
    np.save(folder / "bounds", bounds)
    np.save(folder / "slots", dictionary_slots(packed, bounds))
    np.save(folder / "bucket_rows", bucket_rows)
    has_row = bucket_rows >= 0 if kept_buckets >= 0 else np.ones(buckets, np.bool_)
    np.save(folder / "has_row", np.packbits(has_row, bitorder="little"))
    return words, labels, counts, kept_buckets if kept_buckets >= 0 else buckets


def _matrix(reader: _ModelReader, width: int, is_quantized: bool) -> _Matrix:
    has_norms = is_quantized and reader.numbers("?")[0]
    height, columns = reader.numbers("2q")
    _require(height >= 0 and columns == width)
    if not is_quantized:
        return _Matrix(height, reader.array("<f4", height * width).reshape(-1, width).__getitem__)
    codes = reader.array("u1", reader.numbers("i")[0])
    directions = _dequantizer(reader, codes, height, width)
    if not has_norms:
        return _Matrix(height, directions)
    norms = _dequantizer(reader, reader.array("u1", height), height, 1)
    return _Matrix(height, lambda rows: directions(rows) * norms(rows))


def _dequantizer(
    reader: _ModelReader, codes: Array, height: int, width: int
) -> Callable[[slice], Array]:
    """Read a product quantizer. Each part of a row is one of 256 centroids."""
    columns, parts, part_width, last_width = reader.numbers("4i")
    _require(min(parts, part_width, last_width) > 0 and len(codes) == height * parts)
    _require(columns == width == (parts - 1) * part_width + last_width)
    widths = [part_width] * (parts - 1) + [last_width]
    centroids = [reader.array("<f4", _CENTROIDS * size).reshape(-1, size) for size in widths]
    by_row = codes.reshape(height, parts)
    return lambda rows: np.hstack([table[by_row[rows, n]] for n, table in enumerate(centroids)])


def _unpack_weights(inputs: _Matrix, outputs: Array, folder: Path) -> None:
    """Write the weights. With few labels, the two matrices are multiplied in advance.

    A row then has one number for each label, which makes it shorter and quicker to sum.
    """
    labels, width = outputs.shape
    shape, step = (inputs.height, min(labels, width)), _CHUNK_VALUES // width
    with (folder / "rows.npy").open("wb") as file, np.errstate(all="ignore"):
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, inputs.height, step):
            rows = inputs.rows(slice(start, start + step))
            rows = rows @ outputs.T if labels < width else rows
            _require(np.isfinite(rows).all(), "some of its weights are not numbers")
            file.write(rows.tobytes())
    _require(np.isfinite(outputs).all(), "some of its weights are not numbers")
    np.save(folder / "outputs", np.eye(labels) if labels < width else outputs.astype(np.float64))
