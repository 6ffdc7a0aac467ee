"""Our reader of fastText's models beside fastText's own `predict`: speed and private memory.

Usage: python benchmarks/fasttext_reader.py PQAL_JSONL     (PubMedQA's labelled set)

Two of the models have random weights, and the shapes of GlotLID and of DCLM's classifier with a
tenth of their rows.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fasttext
import numpy as np

from dataprep_assets.clean.fasttext.model import FastTextModel
from dataprep_assets.clean.fasttext.model_file import unpack
from dataprep_assets_tests.support.fasttext_models import model_bytes
from dataprep_assets_tests.support.language_model import LANGUAGE_MODEL

ROUNDS, DOCUMENTS = 5, 200
MODELS = {
    "lid.176.ftz": lambda: Path(LANGUAGE_MODEL).read_bytes(),
    "GlotLID's shape": lambda: model_bytes(
        labels=range(2102), width=256, ngrams=1, subwords=(2, 5), buckets=160_000
    ),
    "DCLM's shape": lambda: model_bytes(width=100, ngrams=2, buckets=600_000),
}


def private_megabytes() -> float:
    """Return the memory of this process that no file backs, and so no other worker can share."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1000


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def compare(name: str, texts: list[str], folder: Path) -> None:
    (path := folder / "model.bin").write_bytes(MODELS[name]())
    unpack(path.read_bytes(), folder)
    encoded = [text.encode() for text in texts]
    # This compiles the kernels, whose memory does not depend on the model.
    next(FastTextModel(folder).probabilities(encoded[:1]))

    before = private_megabytes()
    theirs = fasttext.load_model(str(path))
    their_memory = private_megabytes() - before
    ours = FastTextModel(folder)
    list(ours.probabilities(encoded[:DOCUMENTS]))
    our_memory = private_megabytes() - before - their_memory

    def seconds_of_each(start: int) -> tuple[float, float]:
        batch = slice(start, start + DOCUMENTS // 2)
        size = sum(map(len, encoded[batch])) / 1e6
        return (
            cpu_seconds(lambda: list(ours.probabilities(encoded[batch]))) / size,
            cpu_seconds(lambda: [theirs.predict(text) for text in texts[batch]]) / size,
        )

    # Each round takes new documents, since our reader caches the words that it has seen.
    rounds = [seconds_of_each(DOCUMENTS + n * DOCUMENTS // 2) for n in range(ROUNDS)]
    our_rate, their_rate = 1 / np.median(rounds, axis=0)
    gain = statistics.median(slower / faster for faster, slower in rounds)
    print(
        f"{name}, {path.stat().st_size / 1e6:,.0f} MB: {our_rate:.1f} MB/s, "
        f"fastText {their_rate:.1f} MB/s, {gain:.1f}×; "
        f"private memory {our_memory:,.0f} MB, fastText {their_memory:,.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with open(sys.argv[1], "rb") as lines:
        fields = ([r["QUESTION"], *r["CONTEXTS"], r["LONG_ANSWER"]] for r in map(json.loads, lines))
        documents = [" ".join(parts).replace("\n", " ") for parts in fields]
    for model_name in MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(model_name, documents, Path(scratch))
