"""What dedup adds to a cold build, best_fit's padding, and decontamination beside datatrove's.

Usage: python benchmarks/filters.py CORPUS PQAL_JSONL     (PubMedQA's labelled set)
"""

import json
import shutil
import sys
from pathlib import Path

from main_job import CORES, RUNS, new_project, ours, peer_python
from measure import DATAPREP, WORK, measure, median


def dedup(corpus: Path) -> None:
    runs = [(ours(corpus)[0], ours(corpus, dedup="exact")[0]) for _ in range(2 * RUNS - 1)]
    plain, deduplicated = (median(list(side)).seconds for side in zip(*runs, strict=True))
    print(f"Cold: {plain:.2f} s; with dedup {deduplicated:.2f} s, {deduplicated / plain - 1:+.1%}")


def packing(corpus: Path) -> None:
    measured, tokens = ours(corpus, packing="best_fit")
    (file,) = WORK.glob("main_job/out/datasets/pretrain/*/dataset.json")
    info = json.loads(file.read_text())
    share = info["padding_tokens"] / (tokens + info["padding_tokens"])
    print(f"best_fit: {measured.seconds:.1f} s, {share:.3%} padding, {info['cut_documents']:,} cut")


def decontamination(corpus: Path, evaluations: Path) -> None:
    given = {"files": str(evaluations), "text": ["QUESTION", "LONG_ANSWER"]}
    command = [DATAPREP, "build", "bench/leaks_pretrain", "--workers", str(CORES)]
    mine = median([measure(command, new_project(corpus, decontaminate=given)) for _ in range(RUNS)])
    out, script = WORK / "datatrove_out", Path(__file__).with_name("datatrove_ngrams.py")
    shutil.rmtree(out, ignore_errors=True)
    python = peer_python("spacy", "xxhash<4")
    peer = measure(list(map(str, [python, script, corpus, evaluations, out, CORES])), WORK)
    ratio = peer.seconds / mine.seconds
    print(
        f"Decontamination: {mine.seconds:.1f} s in {mine.peak_bytes / 1e6:.0f} MB; datatrove "
        f"{peer.seconds:.1f} s in {peer.peak_bytes / 1e6:.0f} MB: {ratio:.1f}×"
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    folder, questions = (Path(one).resolve() for one in sys.argv[1:])
    dedup(folder)
    packing(folder)
    decontamination(folder, questions)
