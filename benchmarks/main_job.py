"""A cold `dataprep build` beside datatrove, and beside the tokenizer engine alone.

Usage: python benchmarks/main_job.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import zstandard
from huggingface_hub import hf_hub_download
from measure import DATAPREP, WORK, Measured, measure, median

# Pythia has the same tokenizer as GPT-NeoX-20B.
TOKENIZER = os.getenv("BENCHMARK_TOKENIZER", "EleutherAI/pythia-70m")
PEER = ["datatrove==0.10.1", "tokenizers==0.23.3", "orjson", "regex", "zstandard"]
CORES = min(4, len(os.sched_getaffinity(0)))
RUNS = 5


def new_project(
    corpus: Path,
    how: dict[str, object] | None = None,
    tokenizer: str = TOKENIZER,
    **dataset: object,
) -> Path:
    """With no output, no cache and no Dagster instance."""
    project = WORK / "main_job"
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir(parents=True)
    settings = {
        "tokenizer": tokenizer,
        "corpora": {"bench": {"files": str(corpus), **(how or {})}},
        "datasets": {"pretrain": {"sources": ["bench"], **dataset}},
    }
    (project / "dataprep.yaml").write_text(json.dumps(settings))
    return project


def ours(
    corpus: Path,
    how: dict[str, object] | None = None,
    tokenizer: str = TOKENIZER,
    **dataset: object,
) -> tuple[Measured, int]:
    project = new_project(corpus, how, tokenizer, **dataset)
    measured = measure([DATAPREP, "build", "--workers", str(CORES)], project)
    (info,) = project.glob("out/datasets/pretrain/*/dataset.json")
    return measured, json.loads(info.read_text())["accounts"]["tokens"]


def peer_python(*further: str) -> Path:
    python = WORK / "datatrove" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", WORK / "datatrove"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER, *further], check=True)
    return python


def datatrove(
    corpus: Path, tokenizer: str, kind: str = "jsonl", eos: str = "<|endoftext|>"
) -> tuple[Measured, int]:
    python = peer_python(*(["warcio", "faust-cchardet", "python-magic"] if kind == "wet" else []))
    out = WORK / "datatrove_out"
    shutil.rmtree(out, ignore_errors=True)
    script = Path(__file__).with_name("datatrove_peer.py")
    measured = measure(
        list(map(str, [python, script, corpus, tokenizer, out, CORES, kind, eos])), WORK
    )
    return measured, sum(file.stat().st_size for file in out.glob("tokens/*.ds")) // 2


def engine_seconds(corpus: Path, tokenizer: str) -> float:
    """fastokens on text that is already in memory, on one thread, divided by the cores."""
    os.environ |= {"RAYON_NUM_THREADS": "1", "FASTOKENS_BPE_THREADS": "1"}
    import fastokens

    engine, seconds = fastokens.Tokenizer.from_file(tokenizer), 0.0
    for file in sorted(corpus.glob("*.zst")):
        lines = zstandard.decompress(file.read_bytes()).splitlines()
        texts = [json.loads(line)["text"] for line in lines]
        started = time.perf_counter()
        for start in range(0, len(texts), 200):
            engine.encode_batch_flat(texts[start : start + 200], False, True)
        seconds += time.perf_counter() - started
    return seconds / CORES


def main(corpus: Path) -> None:
    tokenizer = hf_hub_download(TOKENIZER, "tokenizer.json")
    runs = [ours(corpus) for _ in range(RUNS)]
    mine, tokens = median([run for run, _ in runs]), runs[0][1]
    peer, peer_tokens = datatrove(corpus, tokenizer)
    engine = engine_seconds(corpus, tokenizer)
    print(f"{CORES} cores. Tokens: {tokens:,} from dataprep, {peer_tokens:,} from datatrove.")
    print("dataprep's runs:", ", ".join(f"{run.seconds:.2f} s" for run, _ in runs))
    for name, one in (("dataprep", mine), ("datatrove", peer)):
        rate = tokens / one.seconds / 1e6
        print(f"{name:10}{one.seconds:7.2f} s {rate:6.2f}M tokens/s {one.peak_bytes / 1e6:6.0f} MB")
    print(f"{peer.seconds / mine.seconds:.1f}× datatrove")
    print(f"{engine / mine.seconds:.0%} of the rate of fastokens alone ({engine:.2f} s)")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
