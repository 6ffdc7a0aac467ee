"""Input past a stated limit, read under a memory cap."""

import json
import resource

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

CAP = 800 << 20
GOOD = b'{"text": "some words to make a sequence of"}'


def huge(opening, closing):
    """A record of 832 MB."""
    filler = zstandard.compress(b"a" * (64 << 20))
    return zstandard.compress(opening + b'{"text": "') + filler * 13 + zstandard.compress(closing)


@pytest.mark.slow
def test_a_record_that_is_too_large_or_too_deep_is_rejected_under_a_memory_cap(project):
    deep = b'{"text": "a", "b": ' + b"[" * 2_000_000 + b"]" * 2_000_000 + b"}"
    project.put("large.jsonl.zst", huge(b"", b'"}\n' + GOOD))
    project.put("large.json.zst", huge(b"[", b'"}, ' + GOOD + b"]"))
    project.put("deep.jsonl", deep + b"\n" + GOOD)
    project.put("deep.json", b"[" + deep + b", " + GOOD + b"]")
    table = pa.table({"text": ["a" * (257 << 20), "words"]})
    pq.write_table(table, project.raw / "large.parquet", compression="zstd", row_group_size=1)
    project.run(
        *["tokenize", "--input-files", "raw", "--output-dir", "out", "--seq-len", "3"],
        *["--tokenizer", "tokenizer.json", "--max-rejected", "0.5"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    rejects = [json.loads(path.read_text()) for path in project.out.rglob("rejects/**/*.jsonl")]
    large, nested = "the record is over 256 MB", "the record is nested too deeply"
    assert {reject["file"]: (reject["line"], reject["reason"]) for reject in rejects} == {
        path.name: (1, large if "large" in path.name else nested) for path in project.raw.iterdir()
    }
