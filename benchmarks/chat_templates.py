"""Fine-tuning shards with Qwen's templates, beside transformers and TRL.

Usage: python benchmarks/chat_templates.py CORPUS [ours]     (after `make test-trainers`)
"""

import json
import shutil
import sys
from itertools import islice
from pathlib import Path

from huggingface_hub import snapshot_download
from instruct import COUNT, conversations
from measure import DATAPREP, WORK, Measured, measure, median

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRAINERS = Path(__file__).parent.parent / ".venv-trainers"
PROJECT = WORK / "chat_templates"
SEQ_LEN = 4096


def template(name: str) -> Path:
    return next(TRAINERS.glob(f"lib/*/site-packages/trl/chat_templates/{name}.jinja"))


def build(name: str, file: str, packing: str = "none") -> tuple[Measured, dict]:
    chat = {"files": file, "tokenizer": TOKENIZER, "chat_template": str(template(name))}
    settings = {
        "instruct": {"chat": chat},
        "datasets": {"sft": {"sources": "chat", "seq_len": SEQ_LEN, "packing": packing}},
    }
    (PROJECT / "dataprep.yaml").write_text(json.dumps(settings))
    for folder in ("out", ".dagster"):
        shutil.rmtree(PROJECT / folder, ignore_errors=True)
    measured = measure([DATAPREP, "build", "--workers", "2"], PROJECT)
    return measured, json.loads(next(PROJECT.glob("out/datasets/sft/*/dataset.json")).read_text())


def peer(which: str, name: str) -> Measured:
    model = snapshot_download(TOKENIZER, allow_patterns=["tokenizer*", "config.json"])
    script = Path(__file__).with_name("chat_peers.py")
    command = [
        TRAINERS / "bin/python",
        script,
        which,
        model,
        template(f"{name}_training"),
        "chat.jsonl",
    ]
    return measure(list(map(str, command)), PROJECT)


def main(corpus: Path, with_peers: bool) -> None:
    PROJECT.mkdir(parents=True, exist_ok=True)
    for file, count in (("chat.jsonl", COUNT), ("quarter.jsonl", COUNT // 4)):
        records = islice(conversations(corpus), count)
        (PROJECT / file).write_text("".join(json.dumps(record) + "\n" for record in records))
    print(f"A quarter of them: {build('qwen2_5', 'quarter.jsonl')[0].peak_bytes / 1e6:.0f} MB")
    for name, peers in (("qwen2_5", ["transformers", "trl"]), ("qwen3", ["transformers"])):
        times = {}
        for packing in ("none", "best_fit"):
            runs = [build(name, "chat.jsonl", packing) for _ in range(3)]
            ours, info = median([run for run, _ in runs]), runs[0][1]
            times[packing] = ours.seconds
            full = info["sources"]["chat"]["tokens"] / info["sequences"] / SEQ_LEN
            print(
                f"{name}, packing {packing}: {ours.seconds:.2f} s, {ours.peak_bytes / 1e6:.0f} MB, "
                f"{info['accounts']['tokens']:,} tokens, rows {full:.2%} full"
            )
        for which in peers if with_peers else []:
            theirs = peer(which, name)
            ratios = (f"{theirs.seconds / seconds:.1f}× ({own})" for own, seconds in times.items())
            print(
                f"  {which}: {theirs.seconds:.1f} s, {theirs.peak_bytes / 1e6:.0f} MB, "
                f"{int(theirs.output.split()[-1]):,} tokens: {', '.join(ratios)}"
            )


if __name__ == "__main__":
    if sys.argv[2:] not in ([], ["ours"]) or len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), not sys.argv[2:])
