"""How `dataprep build` grows from 200 small files to 2,000: cold, and with nothing to do.

Usage: python benchmarks/many_files.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import json
import shutil
import sys
from pathlib import Path

import zstandard
from main_job import TOKENIZER
from measure import DATAPREP, WORK, measure, median

DOCUMENTS_A_FILE = 3


def seconds(lines: list[bytes], files: int) -> tuple[float, float]:
    project = WORK / "many_files"
    shutil.rmtree(project, ignore_errors=True)
    (project / "raw").mkdir(parents=True)
    for number in range(files):
        some = lines[number * DOCUMENTS_A_FILE : (number + 1) * DOCUMENTS_A_FILE]
        (project / "raw" / f"{number:04}.jsonl").write_bytes(b"".join(some))
    settings = {
        "tokenizer": TOKENIZER,
        "corpora": {"bench": {"files": "raw"}},
        "datasets": {"pretrain": {"sources": ["bench"]}},
    }
    (project / "dataprep.yaml").write_text(json.dumps(settings))
    cold = measure([DATAPREP, "build"], project)
    idle = median([measure([DATAPREP, "build"], project) for _ in range(5)])
    return cold.seconds, idle.seconds


def main(corpus: Path) -> None:
    lines = zstandard.decompress((corpus / "part-0.jsonl.zst").read_bytes()).splitlines(True)
    few, many = seconds(lines, 200), seconds(lines, 2000)
    for name, small, large in zip(("cold", "nothing to do"), few, many, strict=True):
        print(
            f"{name:14} 200 files {small:6.2f} s, 2,000 files {large:6.2f} s: {large / small:.1f}×"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
