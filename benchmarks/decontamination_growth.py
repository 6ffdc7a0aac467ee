"""How the search for evaluation items grows with the length of an item, and of a document.

Usage: python benchmarks/decontamination_growth.py [SCALE...]     (1 and 10 by default)

Each case runs in a process of its own, which reports its CPU time and its peak memory.
"""

import random
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from dataprep_assets.decontaminate.item_runs import EvaluationItem
from dataprep_assets.decontaminate.ngram_index import NgramIndex

DOCUMENTS, LONG_ITEM_WORDS, DOCUMENT_BYTES = 300, 50_000, 20_000_000
SEPARATORS = {"spaces": " ", "newlines": "\n", "tabs": "\t", "commas": ",", "nothing": ""}


def words(count: int, seed: int) -> list[str]:
    return [f"w{number:x}" for number in random.Random(seed).choices(range(1 << 16), k=count)]


def chinese(count: int, seed: int) -> str:
    return "".join(map(chr, random.Random(seed).choices(range(0x4E00, 0x5E00), k=count)))


def searched(item: str, documents: list[str]) -> str:
    """Index an item and search documents that all match it. Return what that cost."""
    started = time.process_time()
    index = NgramIndex.of([EvaluationItem("items", 1, "text", item)])
    indexed = time.process_time()
    found = len(index.matches(documents))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (
        f"index {indexed - started:.2f} and search {time.process_time() - indexed:.2f} CPU s, "
        f"{peak / 1e6:.0f} MB, {found} of {len(documents)} found"
    )


def long_item(length: int) -> str:
    item, rng = words(length, 0), random.Random(0)
    starts = (rng.randrange(length - 20) for _ in range(DOCUMENTS))
    return searched(
        " ".join(item), [" ".join(words(200, at) + item[at : at + 20]) for at in starts]
    )


def long_document(size: int, kind: str) -> str:
    if kind == "Chinese":
        item, part = chinese(40, 0), chinese(10_000, 1)
    else:
        item, part = " ".join(words(20, 0)), SEPARATORS[kind].join([*words(10_000, 1), ""])
    return searched(item, ["".join([part] * (size // len(part.encode())) + ["\n", item])])


def report(name: str, case: Callable[..., str], *arguments: object) -> None:
    with ProcessPoolExecutor(1) as process:
        print(f"{name}: {process.submit(case, *arguments).result()}", flush=True)


def main(scales: list[int]) -> None:
    for length in (60, *(LONG_ITEM_WORDS * scale for scale in scales)):
        report(f"An item of {length:,} words", long_item, length)
    for size in (DOCUMENT_BYTES * scale for scale in scales):
        for kind in (*SEPARATORS, "Chinese"):
            report(f"A document of {size / 1e6:.0f} MB, {kind}", long_document, size, kind)


if __name__ == "__main__":
    if not all(map(str.isdecimal, sys.argv[1:])):
        sys.exit(__doc__)
    main(list(map(int, sys.argv[1:])) or [1, 10])
