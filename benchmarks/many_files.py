"""`dataprep build` on many small files, and with nothing to do on many assets.

Usage: python benchmarks/many_files.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import json
import shutil
import sys
from pathlib import Path

import zstandard
from main_job import TOKENIZER
from measure import DATAPREP, WORK, measure, median

DOCUMENTS, RUNS = 6000, 3
CORPORA, DATASETS = 50, 20


def write_project(name: str, lines: list[bytes], files: int, **settings: object) -> Path:
    """Spread the lines evenly over the files of a new project."""
    project, each = WORK / name, len(lines) // files
    shutil.rmtree(project, ignore_errors=True)
    (project / "raw").mkdir(parents=True)
    for number in range(files):
        some = lines[number * each : (number + 1) * each]
        (project / "raw" / f"{number:05}.jsonl").write_bytes(b"".join(some))
    usual = {
        "tokenizer": TOKENIZER,
        "corpora": {"bench": {"files": "raw"}},
        "datasets": {"pretrain": {"sources": ["bench"]}},
    }
    (project / "dataprep.yaml").write_text(json.dumps(usual | settings))
    return project


def small_files(lines: list[bytes]) -> None:
    runs = [
        [
            measure([DATAPREP, "build"], write_project(f"files_{n}_{run}", lines, n))
            for n in (20, 2000)
        ]
        for run in range(RUNS)
    ]
    few, many = (median(list(side)).seconds for side in zip(*runs, strict=True))
    print(f"Cold: 20 files {few:.1f} s, 2,000 files {many:.1f} s: {many / few:.1f}×", flush=True)


def many_assets(lines: list[bytes]) -> None:
    corpora = {f"c{n}": {"files": f"raw/{n:05}.jsonl"} for n in range(CORPORA)}
    dataset = {"sources": list(corpora), "decontaminate": {"files": "evaluations.jsonl"}}
    datasets = {f"d{n}": dataset | {"seed": n} for n in range(DATASETS)}
    project = write_project("many_assets", lines[:500], CORPORA, corpora=corpora, datasets=datasets)
    (project / "evaluations.jsonl").write_bytes(b"".join(lines[495:505]))
    cold = measure([DATAPREP, "build"], project)
    searches = len(list(project.glob("out/cache/leaks/*.leaks")))
    runs = [[measure([DATAPREP, name], project) for name in ("build", "status")] for _ in range(5)]
    build, status = (median(list(side)).cpu_seconds for side in zip(*runs, strict=True))
    print(
        f"{CORPORA} corpora, {DATASETS} datasets: cold {cold.seconds:.1f} s, {searches} searches. "
        f"Nothing to do: {build:.2f} CPU s (the first {runs[0][0].cpu_seconds:.2f}), status "
        f"{status:.2f}: {build / status:.1f}×"
    )


def lines_of(corpus: Path) -> list[bytes]:
    return zstandard.decompress((corpus / "part-0.jsonl.zst").read_bytes()).splitlines(True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    small_files(documents := lines_of(Path(sys.argv[1]))[:DOCUMENTS])
    many_assets(documents)
