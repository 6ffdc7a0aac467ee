"""The largest process of a build with a budget and dedup, from 1 to 10 million documents.

Usage: python benchmarks/selection.py CORPUS [exact|near]     (from benchmarks/make-bench-corpus)
"""

import sys
from pathlib import Path

from growth import tiny_documents
from larger_corpus import larger_corpus
from main_job import ours
from measure import DATAPREP, WORK, measure


def main(corpus: Path, dedup: str) -> None:
    found = []
    for count in (1_000_000, 10_000_000):
        folder = tiny_documents(larger_corpus(corpus), count)
        cold, _ = ours(folder, keep={"fraction": 0.5}, dedup=dedup, validation=0.001)
        # Without the cached mixture, only the selection runs again.
        for file in (WORK / "main_job/out/cache/mixture").iterdir():
            file.unlink()
        alone = measure([DATAPREP, "build", "pretrain/mixture"], WORK / "main_job")
        found.append([cold.largest_bytes, alone.largest_bytes])
        print(
            f"{count:,} documents: the build {cold.seconds:.1f} s, {cold.largest_bytes / 1e6:.0f} "
            f"MB; the selection alone {alone.seconds:.1f} s, {alone.largest_bytes / 1e6:.0f} MB",
            flush=True,
        )
    print(", ".join(f"{large / small:.2f}×" for small, large in zip(*found, strict=True)))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), [*sys.argv[2:], "exact"][0])
