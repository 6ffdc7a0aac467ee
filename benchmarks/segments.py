"""What one new file rewrites in a dataset of segments, and how well a loader's batches mix.

Usage: python benchmarks/segments.py CORPUS [bytes|mixing|time ...]

CORPUS is a folder from benchmarks/make-bench-corpus.
"""

import json
import re
import shutil
import statistics
import sys
from pathlib import Path

import numpy as np
import zstandard
from larger_corpus import larger_corpus
from main_job import TOKENIZER
from measure import DATAPREP, WORK, measure

from dataprep_assets.loader import TokenLoader
from dataprep_assets.shards.builds.spans import read_spans, spans_file
from dataprep_assets.storage.locate import locate

FILES, NEW_FILES, BATCH = 400, 10, 1024
TOKENS = 53_100_000
# Ranges of positions are halved, so segments hold about two thirds of the limit.
LIMIT = TOKENS // 14


def project_of(corpus: Path, sources: int, **datasets: dict[str, object]) -> Path:
    """Cut the corpus into files, deal them out to the sources, and set some aside as new."""
    project = WORK / "segments"
    shutil.rmtree(project, ignore_errors=True)
    parts, number = sorted(corpus.glob("*.zst")), 0
    for part in parts:
        lines = zstandard.decompress(part.read_bytes()).splitlines(keepends=True)
        for places in np.array_split(np.arange(len(lines)), FILES // len(parts) + 3):
            folder = "new" if number >= FILES else f"s{int(number % 4 == 0) % sources}"
            (project / folder).mkdir(parents=True, exist_ok=True)
            data = b"".join(lines[places[0] : places[-1] + 1])
            (project / folder / f"{number}.jsonl.zst").write_bytes(zstandard.compress(data))
            number += 1
    names = [f"s{n}" for n in range(sources)]
    settings = {
        "tokenizer": TOKENIZER,
        "corpora": {name: {"files": name} for name in names},
        "datasets": {name: {"sources": names, **own} for name, own in datasets.items()},
    }
    (project / "dataprep.yaml").write_text(json.dumps(settings))
    return project


def shards_of(project: Path, dataset: str) -> list[dict]:
    lines = (project / "out/datasets" / dataset / "manifest.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def sizes_of(project: Path, dataset: str) -> dict[str, int]:
    rows = shards_of(project, dataset)
    return {row["shard"]: sum(file["bytes"] for file in row["files"].values()) for row in rows}


def add_files(project: Path, count: int) -> list[float]:
    """Add files one by one, print what each dataset rewrote, and return the builds' seconds."""
    names = list(json.loads((project / "dataprep.yaml").read_text())["datasets"])
    shares, seconds = {name: [] for name in names}, []
    for file in sorted((project / "new").iterdir())[:count]:
        before = {name: sizes_of(project, name) for name in names}
        file.rename(project / "s0" / file.name)
        seconds.append(measure([DATAPREP, "build"], project).seconds)
        for name in names:
            after = sizes_of(project, name)
            written = sum(size for shard, size in after.items() if shard not in before[name])
            shares[name].append(written / sum(after.values()))
    for name, own in shares.items():
        segments = {shard.split("/")[1] for shard in sizes_of(project, name)}
        mean = statistics.mean(own)
        print(f"{name}: {len(segments)} segments; {mean:.1%} rewritten, at most {max(own):.1%}")
    return seconds


def rewritten_bytes(corpus: Path) -> None:
    project = project_of(
        corpus,
        2,
        everything={"segment_tokens": LIMIT},
        budget={"segment_tokens": LIMIT // 2, "keep": {"tokens": TOKENS // 2}},
        weights={"segment_tokens": LIMIT // 2, "sources": {"s0": 1, "s1": 1}},
        dedup={"segment_tokens": LIMIT, "dedup": "near"},
    )
    measure([DATAPREP, "build"], project)
    add_files(project, NEW_FILES)


def files_in(folder: Path, shard: int, count: int, length: int) -> list[str]:
    """Return the source and the file with which each sequence of a shard starts."""
    listed = json.loads((folder / "files.json").read_text())["files"]
    spans = read_spans(spans_file(locate(str(folder)), shard), 0, count * length)
    return [
        f"{listed[n]['source']}/{listed[n]['key']}"
        for n in spans["file"][spans["start"] % length == 0]
    ]


def mixing(corpus: Path) -> None:
    """Short sequences make segments large beside what a loader shuffles at once, as in use."""
    length = 16
    small = {"seq_len": length - 1, "format": "json"}
    project = project_of(
        corpus,
        2,
        segments=small | {"segment_tokens": LIMIT},
        whole=small | {"segment_tokens": False},
    )
    measure([DATAPREP, "build"], project)
    for name in ("whole", "segments"):
        dataset, files = project / "out/datasets" / name, []
        for row in shards_of(project, name):
            path = dataset / row["shard"]
            number = int(re.sub(r"\D", "", path.name))
            files += files_in(path.parent, number, row["num_sequences"], length)
        loader, files = TokenLoader(dataset, batch_size=BATCH), np.array(files)
        places = (step * BATCH + np.arange(BATCH) for step in range(len(loader) - 1))
        batches = (files[loader._order.at(0, own)] for own in places)
        counts = [(len(set(own)), np.char.startswith(own, "s1/").mean()) for own in batches]
        distinct, shares = zip(*counts, strict=True)
        print(
            f"{name}: {statistics.mean(distinct):.0f} files in a batch of {BATCH:,}; the smaller "
            f"source has {statistics.mean(shares):.1%} of it, ± {statistics.stdev(shares):.1%}"
        )
    segments = json.loads((dataset / row["build"] / "dataset.json").read_text())["segments"]
    shares = [own["sources"].get("s1", 0) / sum(own["sources"].values()) for own in segments]
    print(f"In one segment, it has from {min(shares):.0%} to {max(shares):.0%}")


def build_time(corpus: Path) -> None:
    project = project_of(larger_corpus(corpus), 1, everything={"segment_tokens": 10 * LIMIT})
    cold = measure([DATAPREP, "build"], project).seconds
    after = statistics.median(add_files(project, 3))
    print(f"cold: {cold:.1f} s; with one new file: {after:.1f} s, or {after / cold:.0%}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    jobs = {"bytes": rewritten_bytes, "mixing": mixing, "time": build_time}
    for job in sys.argv[2:] or jobs:
        jobs[job](Path(sys.argv[1]).resolve())
