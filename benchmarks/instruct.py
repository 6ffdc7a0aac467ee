"""Instruct validation beside a plain loop over mistral-common, on 20,000 conversations.

Usage: python benchmarks/instruct.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import hashlib
import json
import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import zstandard
from measure import DATAPREP, WORK, Measured, measure, median

COUNT = 20_000


def conversations(corpus: Path) -> Iterator[dict[str, Any]]:
    """Each is cut from another document. One in five calls one of 200 tools."""
    files = sorted(corpus.glob("*.zst"))
    lines = (
        line for file in files for line in zstandard.decompress(file.read_bytes()).splitlines()
    )
    for number, line in enumerate(lines):
        text, turns = json.loads(line)["text"][:6000], 2 + number % 3 * 2
        parts = [text[len(text) * n // turns : len(text) * (n + 1) // turns] for n in range(turns)]
        roles = ["user", "assistant"] * 3
        messages: list[Any] = [{"role": roles[n], "content": part} for n, part in enumerate(parts)]
        record: dict[str, Any] = {"messages": messages}
        if number % 5 == 0:
            name, call_id = f"search_{number % 1000}", f"{number:09}"
            schema = {"type": "object", "properties": {f"{name}_query": {"type": "string"}}}
            tool = {"name": name, "description": "Searches the manual.", "parameters": schema}
            called = {"name": name, "arguments": json.dumps({f"{name}_query": text[:40]})}
            messages[1:1] = [
                {"role": "assistant", "tool_calls": [{"id": call_id, "function": called}]},
                {"role": "tool", "tool_call_id": call_id, "content": text[-200:]},
            ]
            record["tools"] = [{"type": "function", "function": tool}]
        if number % 2:
            messages.insert(0, {"role": "system", "content": "Answer from the manual."})
        yield record


def main(corpus: Path) -> None:
    project = WORK / "instruct"
    project.mkdir(parents=True, exist_ok=True)
    for name, count in (("chat.jsonl", COUNT), ("quarter.jsonl", COUNT // 4)):
        records = islice(conversations(corpus), count)
        (project / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    (project / "dataprep.yaml").write_text("instruct: {chat: {files: chat.jsonl}}")

    def build() -> Measured:
        for folder in ("out", ".dagster"):
            shutil.rmtree(project / folder, ignore_errors=True)
        return measure([DATAPREP, "build", "--workers", "2"], project)

    def validate(name: str) -> Measured:
        return measure([DATAPREP, "validate", name, "--workers", "2"], project)

    peer = measure(
        [sys.executable, str(Path(__file__).with_name("mistral_peer.py")), "chat.jsonl"], project
    )
    results = {
        "mistral-common": peer,
        "dataprep validate": median([validate("chat.jsonl") for _ in range(3)]),
        "dataprep build": median([build() for _ in range(3)]),
    }
    table = pq.read_table(project / "out/instruct/chat/tokens")
    # The peer has only each conversation's last row, and not the shorter ones that train calls.
    column = table["input_ids"].filter(np.diff(table["line"].to_numpy(), append=0) != 0)
    ids = column.combine_chunks().flatten().to_numpy()
    if hashlib.sha256(ids).hexdigest() != (project / "chat.jsonl.sha256").read_text():
        sys.exit("The ids differ.")
    print(f"{len(column):,} conversations, {len(ids):,} tokens, the same from both.")
    for name, one in results.items():
        ratio = peer.seconds / one.seconds
        print(f"{name:18}{one.seconds:7.2f} s {ratio:5.1f}× {one.peak_bytes / 1e6:6.0f} MB")
    print(f"validate on a quarter of them: {validate('quarter.jsonl').peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
