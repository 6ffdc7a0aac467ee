"""Computes the same probabilities as fastText's `predict`.

This is two to six times as fast as the library, and the workers of a machine share one mapped copy
of the model, where the library loads one for each. See `benchmarks/fasttext_reader.py`.
"""

import mmap
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import msgspec
import numpy as np

from dataprep_assets.clean.fasttext import model_file
from dataprep_assets.clean.kernels.embeddings import Embeddings, RowCache, mean_rows
from dataprep_assets.clean.kernels.texts import Array
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.machine_cache import made_once

_UNPACKED_VERSION = 1
_FLOOR = 1e-5
"""fastText adds this to a probability before it takes the logarithm."""
_CHUNK_VALUES = 1 << 20


class FastTextModel:
    """A model that `model_file.unpack` has written. Workers share its arrays, as mapped files."""

    def __init__(self, folder: Path) -> None:
        described = (folder / model_file.HEADER_FILE).read_bytes()
        self._header = header = msgspec.json.decode(described, type=model_file.ModelHeader)
        self.labels = header.labels

        def value(name: str) -> Array | int:
            number: int | None = getattr(header, name, None)
            return np.asarray(np.load(folder / f"{name}.npy", "r")) if number is None else number

        self._embeddings = Embeddings._make(map(value, Embeddings._fields))
        self._outputs = np.load(folder / "outputs.npy")
        self._cache, self._lock = RowCache.empty(self._embeddings.rows), threading.Lock()
        self._tree = _huffman_tree(header.label_counts)

    def probabilities(self, texts: Sequence[bytes]) -> Iterator[Array]:
        """Yield the probabilities in batches, with a row for each text and a column per label."""
        step = max(1, _CHUNK_VALUES // max(self._outputs.shape))
        for start in range(0, len(texts), step):
            with self._lock:
                hidden = mean_rows(self._embeddings, self._cache, texts[start : start + step])
            # BLAS would start threads, and add in an order that depends on the block's size.
            scores = np.einsum("tw,lw->tl", hidden.astype(np.float64), self._outputs)
            with np.errstate(all="ignore"):
                probabilities = self._activated(scores)
            yield np.nan_to_num(probabilities).astype(np.float32)

    def _activated(self, scores: Array) -> Array:
        if self._header.loss == model_file.SOFTMAX:
            powers = np.exp(scores - scores.max(axis=1, keepdims=True))
            return np.asarray(powers / powers.sum(axis=1, keepdims=True) + _FLOOR)
        if self._header.loss != model_file.HIERARCHICAL:
            # fastText looks the sigmoid up in a table with 32 entries for each unit.
            stepped = _sigmoid(np.floor(scores * 32) / 32)
            return np.asarray(np.where(np.abs(scores) > 8, scores > 0, stepped) + _FLOOR)
        labels, right_turns = len(self.labels), _sigmoid(scores.T)
        reached = np.ones((2 * labels - 1, len(scores)))
        for node, (left, right) in reversed(list(enumerate(self._tree))):
            reached[left] = reached[labels + node] * (1 - right_turns[node] + _FLOOR)
            reached[right] = reached[labels + node] * (right_turns[node] + _FLOOR)
        return reached[:labels].T


def _sigmoid(scores: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-scores)))


def _huffman_tree(counts: Sequence[int]) -> list[tuple[int, int]]:
    """Return the two children of each inner node. The labels are the first nodes."""
    weights, children = list(counts), []
    leaf, inner = len(counts) - 1, len(counts)
    for _ in counts[1:]:
        pair = []
        for _ in range(2):
            if leaf >= 0 and (inner == len(weights) or weights[leaf] < weights[inner]):
                pair.append(leaf)
                leaf -= 1
            else:
                pair.append(inner)
                inner += 1
        weights.append(weights[pair[0]] + weights[pair[1]])
        children.append((pair[0], pair[1]))
    return children


@lru_cache(maxsize=4)
def load_model(named: NamedFile) -> FastTextModel:
    """Open a model, and unpack it first if this machine has not done so."""
    return FastTextModel(
        made_once(f"model-{_UNPACKED_VERSION}-{named.digest}", partial(_unpack, named))
    )


def _unpack(named: NamedFile, folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as copy:
        with named.file.open() as stream:
            shutil.copyfileobj(stream, copy, 4 << 20)
        copy.flush()
        data = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
        try:
            model_file.unpack(data, folder)
        except model_file.BadModelError as error:
            raise RefusedError(f"{named} cannot be used, since {error}.") from None
