"""What takedowns cost, and which edited mirrors they find.

Usage: python benchmarks/takedowns.py CORPUS     (from benchmarks/make-bench-corpus)
"""

import json
import random
import re
import shutil
import sys
from collections import Counter, defaultdict
from pathlib import Path

import zstandard
from main_job import TOKENIZER
from measure import DATAPREP, WORK, measure

_TERM = r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+"


def mirrors(text: str, other: str, rng: random.Random) -> dict[str, str]:
    def edited(share: float) -> str:
        return re.sub(_TERM, lambda word: "某" if rng.random() < share else word[0], text)

    eighth = len(text) // 8
    return {
        "case and spacing": " ".join(text.upper().split()),
        **{f"{share:.0%} of words changed": edited(share) for share in (0.01, 0.02, 0.1)},
        "first 70%": text[: len(text) * 7 // 10],
        "header and footer": f"{other[:eighth]}\n{text}\n{other[-eighth:]}",
    }


def main(corpus: Path) -> None:
    shutil.rmtree(folder := WORK / "takedowns", ignore_errors=True)
    shutil.copytree(corpus, folder / "raw")
    packages, rng = defaultdict[str, list[dict[str, str]]](list), random.Random(0)
    for file in sorted(corpus.iterdir()):
        with zstandard.open(file, "rt") as lines:
            for record in map(json.loads, lines):
                packages[record["id"].partition("/")[0]].append(record)
    named = [record for _, own in sorted(packages.items()) for record in rng.sample(own, 10)]
    copies = [
        {"id": kind, "text": text}
        for record in named
        for kind, text in mirrors(
            record["text"], rng.choice(packages["perl-doc"])["text"], rng
        ).items()
    ]
    (folder / "raw/mirrors.jsonl").write_text("".join(json.dumps(own) + "\n" for own in copies))
    dataset = {"sources": ["web"], "dedup": "near", "validation": 0.01}
    settings = {"tokenizer": TOKENIZER, "corpora": {"web": {"files": "raw"}}}
    (folder / "dataprep.yaml").write_text(json.dumps(settings | {"datasets": {"all": dataset}}))

    def timed(label: str, *arguments: str) -> str:
        run = measure([DATAPREP, *arguments, "--json"], folder)
        print(f"{label}: {run.seconds:.1f} s, {run.cpu_seconds:.1f} s of CPU", flush=True)
        return run.output

    names = [record["id"] for record in named]
    timed("cold build", "build")
    timed("first takedown", "takedown", names[0])
    timed("next build", "build")
    timed("second takedown", "takedown", names[1])
    report = json.loads(timed(f"{len(names)} takedowns", "takedown", *names))
    timed("next build", "build")
    lines = [copy["line"] for copy in report["copies"] if copy["file"] == "mirrors.jsonl"]
    print("mirrors found:", dict(Counter(copies[line - 1]["id"] for line in lines)))
    print(f"other documents that go: {len(report['copies']) - len(lines)}")
    print(f"takedowns.jsonl: {(folder / 'takedowns.jsonl').stat().st_size:,} bytes")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
