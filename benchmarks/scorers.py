"""A transformer's scores beside its pipeline, the memory of a percentile, and a changed cutoff.

Usage: python benchmarks/scorers.py CORPUS [transformer|memory|cutoff]...
"""

import json
import sys
import time
from pathlib import Path

from duplicates import records, write_corpus
from growth import tiny_documents
from larger_corpus import larger_corpus
from main_job import CORES, RUNS, new_project
from measure import DATAPREP, Measured, measure, median

from dataprep_assets import tables

MODEL, LABEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "POSITIVE"
DOCUMENTS = 600


def build(project: Path, *names: str) -> Measured:
    return measure([DATAPREP, "build", *names, "--workers", str(CORES)], project)


def changed(project: Path, **sections: object) -> Path:
    file = project / "dataprep.yaml"
    file.write_text(json.dumps(json.loads(file.read_text()) | sections))
    return project


def transformer(corpus: Path) -> None:
    """Both tools have both cores. Only our time includes starting, and loading the model."""
    import transformers

    texts = [row["text"] for row in records(min(corpus.glob("*.zst")))][:DOCUMENTS]
    project = new_project(write_corpus("scorers", texts, 2), where="score > 0.5")
    build(changed(project, scorers={"score": {"model": MODEL, "label": LABEL}}), "bench/tokens")
    ours = build(project, "bench/scores_score").seconds
    print(f"dataprep: {DOCUMENTS / ours:.2f} documents a second ({ours:.1f} s)", flush=True)
    classify = transformers.pipeline("text-classification", MODEL, top_k=None, truncation=True)

    def rate(some: list[str], size: int) -> tuple[float, list]:
        started = time.perf_counter()
        results = classify(some, batch_size=size)
        return len(some) / (time.perf_counter() - started), results

    rate(texts[:4], 1)
    rates = {size: rate(texts[:64], size)[0] for size in (1, 2, 4, 8, 32)}
    print("The pipeline, by batch size:", {size: round(own, 2) for size, own in rates.items()})
    best, results = rate(texts, max(rates, key=rates.get))
    theirs = [{own["label"]: own["score"] for own in row}[LABEL] for row in results]
    difference = (tables.documents(project, "bench")["score"] - theirs).abs().max()
    print(f"At its best: {best:.2f}. {DOCUMENTS / ours / best:.2f}×, and within {difference:.1e}")


def memory(corpus: Path) -> None:
    peaks = []
    for count in (1_000_000, 10_000_000):
        folder = tiny_documents(larger_corpus(corpus), count)
        project = new_project(folder, where="percentile(tokens) >= 0.8")
        build(project, "bench/tokens")
        peaks.append((run := build(project, "pretrain/mixture")).largest_bytes)
        print(f"{count:,} documents: {run.seconds:.1f} s, {peaks[-1] / 1e6:.0f} MB", flush=True)
    print(f"{peaks[1] / peaks[0]:.2f}× the memory in the largest process")


def cutoff(corpus: Path) -> None:
    """Two corpora, so that a weight matters. Each change gives new shards of about one size."""
    project, halves = new_project(corpus), {"a": "part-[01].*", "b": "part-[23].*"}
    (project / "rules.py").write_text("def score(document):\n    return len(document.text)\n")
    corpora = {name: {"files": f"{corpus}/{pattern}"} for name, pattern in halves.items()}
    changed(project, corpora=corpora, scorers={"size": {"python": "rules.py:score"}})

    def rebuilt(step: int, weight: int) -> Measured:
        where = f"percentile(size) >= {0.8 + step / 1000:.3f}"
        dataset = {"sources": {"a": 100, "b": 100 + weight}, "where": where}
        return build(changed(project, datasets={"pretrain": dataset}))

    rebuilt(0, 0)
    pairs = [(rebuilt(n + 1, n), rebuilt(n + 1, n + 1)) for n in range(RUNS)]
    new_cutoff, new_weight = (median(list(side)).seconds for side in zip(*pairs, strict=True))
    ratio = new_cutoff / new_weight
    print(f"A cutoff: {new_cutoff:.2f} s. A weight: {new_weight:.2f} s. {ratio:.2f}×")


if __name__ == "__main__":
    parts = {"transformer": transformer, "memory": memory, "cutoff": cutoff}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]).resolve())
