"""What a build prints while it runs, and at its end."""

import io
import sys
import time

from dataprep_assets.cli import progress
from dataprep_assets_tests.support.cleaning import prose


def test_a_summary_says_what_was_built_left_out_and_where(project):
    project.write("a.jsonl", [prose(1, 9), prose(1, 9), "", prose(2, 9)])
    project.configure(dataset={"dedup": "exact", "sequences_per_shard": 99})
    lines = project.run("build").stderr.splitlines()
    assert any(line.endswith("s. Worked on 1 of 1 input file.") for line in lines)
    assert f"pretrain: {len(project.published())} sequences of 32 ids in 1 shard" in lines
    assert "  Left out: 1 empty record, 1 duplicate document" in lines
    assert "  Output: out/datasets/pretrain/manifest.jsonl" in lines
    assert lines[lines.index("Next:") + 1].startswith("  dataprep trace pretrain 0")


def test_an_idle_build_of_many_outputs_has_one_line_for_each(project):
    project.fill()
    for name in ("second", "third"):
        project.add_dataset(name)
    project.build()
    lines = project.run("build").stderr.splitlines()
    assert lines[0] == "Everything is up to date."
    assert [line.split()[:2] for line in lines if "third" in line] == [["third", "unchanged"]]


def test_a_log_gets_one_line_for_work_of_a_few_seconds(monkeypatch):
    log, now = io.StringIO(), [0.0]
    monkeypatch.setattr(sys, "stderr", log)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    advance = progress.begin("web/tokens", 8_000_000, "B")
    for second in range(1, 9):
        now[0] = second
        advance(1_000_000)
    assert log.getvalue() == "web/tokens: done in 8.0 s, at 1.00MB/s\n"
