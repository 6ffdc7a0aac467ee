"""How time and memory grow with ten times the data, and the token rate there beside datatrove's.

Usage: python benchmarks/growth.py CORPUS [rate|growth]     (see make-bench-corpus)
"""

import json
import sys
from pathlib import Path

import zstandard
from huggingface_hub import hf_hub_download
from larger_corpus import larger_corpus
from main_job import TOKENIZER, datatrove, engine_seconds, ours
from measure import WORK, median

RUNS = 3


def as_one_file(corpus: Path, name: str) -> Path:
    file = WORK / name / "all.jsonl.zst"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"".join(part.read_bytes() for part in sorted(corpus.glob("*.zst"))))
    return file.parent


def tiny_documents(corpus: Path, count: int) -> Path:
    """Pieces of 40 characters of the corpus's text, in one file."""
    file = WORK / f"tiny_{count}" / "all.jsonl.zst"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        parts = (zstandard.decompress(part.read_bytes()) for part in sorted(corpus.glob("*.zst")))
        texts = (json.loads(line)["text"] for part in parts for line in part.splitlines())
        pieces = (text[at : at + 40] for text in texts for at in range(0, len(text), 40))
        with zstandard.open(file, "w") as out:
            for number, piece in zip(range(count), pieces, strict=False):
                out.write(json.dumps({"id": number, "text": piece}) + "\n")
    return file.parent


def compare(name: str, small: Path, large: Path) -> None:
    runs = [(ours(small), ours(large)) for _ in range(RUNS)]
    one, ten = (median([run[side][0] for run in runs]) for side in (0, 1))
    print(
        f"{name}: {one.seconds:.1f} s and {ten.seconds:.1f} s, {ten.seconds / one.seconds:.1f}×; "
        f"{one.peak_bytes / 1e6:.0f} MB and {ten.peak_bytes / 1e6:.0f} MB, "
        f"{ten.peak_bytes / one.peak_bytes:.2f}×",
        flush=True,
    )


def rate(corpus: Path) -> None:
    """Both tools write shuffled binary ids with an index."""
    large = larger_corpus(corpus)
    runs = [ours(large, format="megatron") for _ in range(RUNS)]
    mine, tokens = median([run for run, _ in runs]), runs[0][1]
    print(f"{mine.seconds:.1f} s, {mine.cpu_seconds:.1f} CPU s, {mine.peak_bytes / 1e6:.0f} MB")
    # It would take a quarter of an hour on all 40, so it gets four, each from another copy.
    some = WORK / "larger_sample"
    some.mkdir(exist_ok=True)
    for file in sorted(large.glob("*.zst"))[::13]:
        (some / file.name).write_bytes(file.read_bytes())
    peer, peer_tokens = datatrove(some, hf_hub_download(TOKENIZER, "tokenizer.json"))
    own, theirs = tokens / mine.seconds, peer_tokens / peer.seconds
    print(f"{tokens:,} tokens at {own / 1e6:.1f}M/s; datatrove {theirs / 1e6:.2f}M/s: ", end="")
    print(f"{own / theirs:.1f}×", flush=True)
    engine = engine_seconds(large, hf_hub_download(TOKENIZER, "tokenizer.json"))
    print(
        f"{engine / mine.seconds:.0%} of the rate of fastokens alone ({engine:.1f} s)", flush=True
    )


def growth(corpus: Path) -> None:
    large = larger_corpus(corpus)
    compare("4 and 40 files", corpus, large)
    compare("One file", as_one_file(corpus, "one"), as_one_file(large, "one_larger"))
    compare("Tiny documents", tiny_documents(large, 500_000), tiny_documents(large, 5_000_000))


if __name__ == "__main__":
    parts = {"rate": rate, "growth": growth}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).resolve())
