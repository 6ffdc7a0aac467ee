"""`dataprep estimate` beside tokenizing the same corpus, at ten times the benchmark corpus.

Usage: python benchmarks/estimate.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import json
import sys
from pathlib import Path

from larger_corpus import larger_corpus
from main_job import new_project
from measure import DATAPREP, measure, median

SEEDS = 5


def main(corpus: Path) -> None:
    project = new_project(larger_corpus(corpus))
    command = [DATAPREP, "estimate", "--json", "--seed"]
    runs = [measure([*command, str(seed)], project) for seed in range(SEEDS)]
    tokenizing = measure([DATAPREP, "build", "bench/tokens"], project)
    truth = json.loads(measure([*command, "0"], project).output)["bench"]["tokens"]
    for run in runs:
        found = json.loads(run.output)["bench"]
        error, margin = found["tokens"] / truth - 1, found["high"] / found["tokens"] - 1
        print(
            f"{run.seconds:.1f} s, {found['files_read']} of {found['files']} files: "
            f"off by {error:+.2%}, interval ±{margin:.2%}"
        )
    share = median(runs).seconds / tokenizing.seconds
    print(f"Tokenizing {truth:,} tokens: {tokenizing.seconds:.1f} s. Estimating: {share:.1%} of it")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
