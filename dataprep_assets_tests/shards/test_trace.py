import json
import random
import re
import shutil
from collections import Counter

import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import AWKWARD, documents


@pytest.fixture
def traced(project):
    """With ids, blank, empty and bad lines, more documents than one read takes, and repeats."""
    for name, count in (("raw/a.jsonl", 1300), ("raw/b, c.jsonl", 30), ("code/x.jsonl", 20)):
        texts = [text[:150] for text in ["", *AWKWARD, *documents(count, count)]]
        records = [{"id": f"{name}#{n}" if n % 3 else None, "text": t} for n, t in enumerate(texts)]
        project.put(f"../{name}", b"\n{broken\n" + jsonl(records))
    corpora = {"web": {"files": "raw"}, "code": {"files": "code"}}
    mixture = {"sources": {"web": 9, "code": 1}, "keep": {"documents": 600}, "max_epochs": 3}
    project.configure(
        corpora={name: one | {"max_rejected": 0.1} for name, one in corpora.items()},
        dataset=mixture | {"seq_len": 47, "sequences_per_shard": 100},
    )
    return project


def source_record(project, span):
    folder = {"web": "raw", "code": "code"}[span["corpus"]]
    lines = (project.folder / folder / span["file"]).read_bytes().split(b"\n")
    return json.loads(lines[span["line"] - 1])


@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_tokenizing_the_traced_lines_again_gives_the_traced_spans(traced, call, packing):
    traced.configure(dataset={"packing": packing, "format": "json.gz"})
    assert traced.build().failed == []
    sequences, pad = shards.sequences(traced.dataset), traced.tokenizer.token_to_id("<|padding|>")
    for place in random.Random(0).sample(range(len(sequences)), 25):
        rebuilt = []
        for span in call("trace", "pretrain", f"{place:012}")[2]:
            record = source_record(traced, span)
            assert (span["start"], span["id"]) == (len(rebuilt), record["id"])
            rebuilt += traced.ids(record["text"])[span["offset"] :][: span["end"] - span["start"]]
        assert rebuilt + [pad] * (48 - len(rebuilt)) * (packing == "best_fit") == sequences[place]


@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_a_document_is_found_in_every_sequence_that_holds_a_copy(traced, call, packing):
    traced.configure(dataset={"packing": packing})
    traced.build()
    spans = call("trace", "pretrain", "--document", "code/x.jsonl#10")[2]
    ids, sequences = (
        traced.ids(source_record(traced, spans[0])["text"]),
        shards.sequences(traced.dataset),
    )
    covered = Counter()
    for span in spans:
        part = sequences[int(span["key"])][span["start"] : span["end"]]
        assert part == ids[span["offset"] :][: len(part)]
        covered.update(range(span["offset"], span["offset"] + len(part)))
    assert [covered[place] for place in range(len(ids))] in ([2] * len(ids), [3] * len(ids))
    assert call("trace", "pretrain", "--document", "code/x.jsonl:13")[2] == spans
    assert call("trace", "pretrain", "--document", "code/x.jsonl#")[0] == 1


def test_a_step_is_the_loaders_batch_over_all_ranks(traced, call):
    traced.build()
    ranks = [TokenLoader(traced.dataset, 3, seed=5, rank=rank, world_size=2) for rank in (0, 1)]
    for loader in ranks:
        loader.set_epoch(1)
    expected = [row for loader in ranks for row in list(loader)[7].tolist()]
    flags = ["trace", "pretrain", "--seed", "5", "--global-batch-size", "6", "--step"]
    spans = call(*flags, str(len(ranks[0]) + 7))[2]
    keys = dict.fromkeys(span["key"] for span in spans)
    assert [shards.sequences(traced.dataset)[int(key)] for key in keys] == expected
    assert call(*flags, "7", "--epoch", "1")[2] == spans
    assert call("trace", "pretrain", "--step", "7")[0] == 2
    assert call("trace", "pretrain", "999999")[0] == 2


def test_a_retained_build_is_traced_after_its_inputs_changed_and_gc_and_a_move(traced, call):
    traced.build()
    old, before = traced.info()["build"], call("trace", "pretrain", "3")[2]
    traced.put("a.jsonl", jsonl({"text": text} for text in documents(900, 77)))
    traced.build()
    collect(traced.graph(), None, dry_run=False)
    assert call("trace", f"pretrain/{old}", "3")[2] == before != call("trace", "pretrain", "3")[2]
    moved = traced.out.rename(traced.folder / "moved")
    shutil.rmtree(moved / "cache/sources")
    assert call("trace", f"moved/datasets/pretrain/{old}", "000000000003.json")[2] == before


def test_the_text_is_printed_by_document_and_cannot_drive_the_terminal(project):
    project.write("a.jsonl", ["one\ntwo \x1b[31m", "three " * 40])
    project.build()
    lines = project.run("trace", "pretrain", "--document", "a.jsonl:1").stdout.splitlines()
    count = len(project.ids(project.texts["a.jsonl"][0]))
    heading = f"[0, {count}) web/a.jsonl:1 ({count} tokens)"
    assert lines[2:5] == [heading, "  | one", "  | two \\x1b[31m<|endoftext|>"]


def test_on_s3_a_trace_reads_little(project, s3, call):
    project.fill("a", count=20_000)
    project.configure(dataset={"seq_len": 255, "sequences_per_shard": 8192, "format": "npy"})
    project.build()
    s3.put(str(project.out), "bucket/out", recursive=True)
    project.configure(output="s3://bucket/out")
    s3.log.clear()
    assert call("trace", "pretrain", "1234")[0] == 0
    assert len(s3.log) < 40
    assert sum(request.sent for request in s3.log) < 400_000 < s3.du("bucket/out/datasets") / 10


def test_a_document_that_is_in_no_sequence_gets_its_own_reason(project, call):
    texts = documents(30)
    project.write("a.jsonl", [*texts, texts[0], "quiz " * 9])
    project.put("../evals.jsonl", jsonl([{"text": "quiz " * 9}]))
    chosen = {"dedup": "exact", "decontaminate": "evals.jsonl", "validation": 0.3}
    project.configure(dataset=chosen | {"keep": {"documents": 10}, "last_sequence": "pad"})
    project.build()
    found = []
    for line in range(1, 33):
        _, message, spans = call("trace", "pretrain", "--document", f"a.jsonl:{line}")
        found.append("used" if spans else re.search(r"\((\w+)\)", message)[1])
    assert found[-2:] == ["duplicate", "contaminated"]
    left_out = project.info()["mixture"]["web"]["left_out"]
    assert Counter(found) == {"used": 10} | {why: n["documents"] for why, n in left_out.items()}


def test_several_keys_are_traced_in_turn(traced, call):
    traced.build()
    each = [call("trace", "pretrain", key)[2] for key in ("7", "2")]
    assert call("trace", "pretrain", "7", "000000000002.json")[2] == each[0] + each[1]


def test_a_duplicate_names_the_copy_that_was_kept(project, call):
    texts = documents(30)
    project.write("a.jsonl", texts)
    project.add_corpus("books", [*documents(3, 8), texts[4], texts[4]])
    sources = {"web": {}, "books": {"priority": True}}
    project.configure(dataset={"dedup": "exact", "sources": sources})
    project.build()
    for name in ("web/a.jsonl:5", "books/a.jsonl:5"):
        said = call("trace", "pretrain", "--document", name)[1]
        assert "(duplicate). The copy that was kept is books/a.jsonl:4." in said
