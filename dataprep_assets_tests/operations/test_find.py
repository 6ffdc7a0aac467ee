"""`dataprep find`, against the input files, the shards and the real loader."""

import gzip
import json
import shutil
from contextlib import closing

import pytest
import zstandard

from dataprep_assets.cli.main import main
from dataprep_assets.corpus.passes import runner
from dataprep_assets.loader import TokenLoader
from dataprep_assets.operations.find import corpus_search
from dataprep_assets.search import files
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cluster import Cluster
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents

NEEDLE = "Quixotic zebras vex"
FILLER = [text for text in documents(40, 0) if text]


def places(hits):
    return [(hit["file"], hit["line"]) for hit in hits]


def fates(call, text=NEEDLE, *flags, dataset="pretrain"):
    return [hit["datasets"][dataset] for hit in call("find", text, *flags)[2]]


def decoded(project, keys, folder=None):
    sequences = shards.sequences(folder or project.dataset)
    return [project.tokenizer.decode(list(sequences[int(key)])) for key in keys]


@pytest.fixture
def with_needle(project):
    """The needle is in the middle of a long document, on line 3 of a.jsonl."""
    long = f"{' '.join(FILLER[:3])} {NEEDLE} {' '.join(FILLER[3:6])}"
    project.write("a.jsonl", [*FILLER[:2], long, *FILLER[6:20]])
    project.write("b.jsonl", FILLER[20:])
    project.build()
    return long


def test_the_keys_are_the_sequences_that_hold_the_document(project, call, with_needle):
    status, said, (hit,) = call("find", "quixotic\n ZEBRAS vex")
    assert (status, said) == (0, "Searched 2 input files, and found 1 document.\n")
    assert (hit["corpus"], hit["file"], hit["line"], hit["id"]) == ("web", "a.jsonl", 3, None)
    fate = hit["datasets"]["pretrain"]
    assert (fate["left_out"], fate["stale"], fate["steps"]) == (None, False, None)
    assert len(fate["keys"]) > 2 and NEEDLE in "".join(decoded(project, fate["keys"]))
    matching = decoded(project, fate["matching_keys"])
    assert NEEDLE in "".join(matching)
    assert NEEDLE not in "".join(matching[1:]) and NEEDLE not in "".join(matching[:-1])


def test_real_text_gives_the_documents_that_a_plain_search_gives(project, call, real_data):
    shutil.copy(real_data / "pubmedqa/pqal.jsonl", project.raw)
    project.configure({"text": "LONG_ANSWER"})
    lines = (project.raw / "pqal.jsonl").read_bytes().splitlines()
    texts = [" ".join(json.loads(line)["LONG_ANSWER"].lower().split()) for line in lines]
    for query in ("Breast Cancer", "tent", "further studies are needed"):
        expected = [n for n, text in enumerate(texts, 1) if query.lower() in text]
        assert expected and [hit["line"] for hit in call("find", query)[2]] == expected


def test_each_dataset_gives_its_own_reason(project, call):
    project.write("a.jsonl", [NEEDLE, NEEDLE, *FILLER])
    project.configure(dataset={"dedup": "exact"})
    project.add_dataset("texts", format="documents", dedup="exact")
    project.add_dataset("all", format="documents")
    project.add_corpus("other", FILLER)
    project.add_dataset("unrelated", sources=["other"])
    project.add_dataset("long", where=f"tokens != {len(project.ids(NEEDLE))}")
    project.configure()
    assert not project.build().failed
    project.add_dataset("later", seed=5)
    _, said, hits = call("find", NEEDLE)
    reasons = [{name: fate["left_out"] for name, fate in hit["datasets"].items()} for hit in hits]
    both = {"all": None, "long": "where", "later": "not_built"}
    assert reasons == [
        {"pretrain": None, "texts": None} | both,
        {"pretrain": "duplicate", "texts": "duplicate"} | both,
    ]
    assert "The copy that was kept is web/a.jsonl:1" in hits[1]["datasets"]["pretrain"]["why"]
    assert "later: It is not built yet" in said


def test_a_held_out_document_has_its_validation_keys(project, call):
    project.write("a.jsonl", [f"{NEEDLE} {n} end. {text}" for n, text in enumerate(FILLER)])
    project.configure(dataset={"validation": 0.3, "last_sequence": "pad"})
    project.build()
    held_out = 0
    for number, fate in enumerate(fates(call)):
        is_held_out = fate["left_out"] == "validation"
        folder = project.dataset / "validation" if is_held_out else None
        own = decoded(project, fate["validation_keys" if is_held_out else "keys"], folder)
        assert f"{NEEDLE} {number} end." in "".join(own)
        held_out += is_held_out
    assert held_out == project.info()["mixture"]["web"]["left_out"]["validation"]["documents"]


def test_a_document_after_the_last_sequence_is_in_the_dropped_tail(project, call):
    project.write("a.jsonl", [*FILLER, NEEDLE])
    project.configure(dataset={"seq_len": sum(len(project.ids(text)) for text in FILLER) - 1})
    project.build()
    assert [fate["left_out"] for fate in fates(call)] == ["dropped_tail"]


def test_a_changed_file_is_not_judged_by_its_old_lines(project, call, with_needle):
    (before,) = fates(call)
    project.write("a.jsonl", ["New.", "Newer.", f"{NEEDLE} anew", with_needle])
    new, moved = fates(call)
    assert (new["left_out"], new["keys"], new["stale"]) == ("changed_since_build", [], True)
    assert moved == before | {"stale": True}


def test_text_that_only_the_build_still_has_is_not_denied(project, call, with_needle):
    project.delete("a.jsonl")
    _, said, hits = call("find", NEEDLE)
    assert hits == []
    assert "may hold text that was not searched" in said and "web/a.jsonl" in said


def test_a_file_that_cannot_be_read_is_named(project, call, with_needle):
    project.put("0.jsonl.gz", gzip.compress(jsonl({"text": text} for text in FILLER))[:-30])
    status, said, hits = call("find", NEEDLE)
    assert (status, places(hits)) == (1, [("a.jsonl", 3)])
    assert "not searched: raw/0.jsonl.gz" in said


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_url_finds_its_records_and_its_mentions(project, call, is_stored):
    records = [
        {"text": "One.", "url": "https://Example.org/a/"},
        {"text": "Two.", "url": "https://example.org/a/b"},
        {"text": "Three.", "metadata": {"url": "http://example.org/a"}},
        {"text": "Four.", "id": "example.org/a"},
        {"text": "See ftp://example.org/a for more."},
    ]
    project.put("a.jsonl", jsonl(records))
    project.configure({"clean": {"pii": True}} if is_stored else {}, {"format": "documents"})
    project.build()
    hits = call("find", "http://EXAMPLE.org/a/")[2]
    assert [(h["line"], h["by_url"]) for h in hits] == [(1, True), (3, True), (4, True), (5, False)]


@pytest.mark.parametrize("format", ["txt", "documents"])
def test_nothing_that_cleaning_removed_is_found_or_printed(project, call, format):
    project.put(
        "../rules.py",
        b"from dataprep_assets.plugins import Drop\n"
        b"def drop(doc):\n    return Drop('marked') if 'MARKED' in doc.text else doc\n"
        b"def redact(doc):\n    return doc.replace(text=doc.text.replace('hunter2', 'X'))\n",
    )
    private = f"{NEEDLE} hunter2 jane.roe@gmail.com"
    records = [{"text": private, "id": "jane.roe@gmail.com"}, {"text": f"{private} MARKED"}]
    project.put("a.jsonl", jsonl([*records, *({"text": text} for text in FILLER)]))
    clean = {"pii": True, "python": ["rules.py:drop", "rules.py:redact"]}
    project.configure({"clean": clean}, {"format": format})
    for _ in ("before the build", "after it"):
        result = call("find", NEEDLE)
        assert len(result[2]) == 2 and "hunter2" not in str(result) and "jane" not in str(result)
        assert call("find", "jane.roe@gmail.com")[2] == []
        assert not project.build().failed
    assert result[2][0]["excerpt"].startswith(f"{NEEDLE} X ")


def test_the_stored_text_spares_running_a_function_again(project, call, tmp_path):
    code = f"def note(doc):\n    open({str(tmp_path / 'ran')!r}, 'w').close()\n    return doc\n"
    project.put("../rules.py", code.encode())
    project.write("a.jsonl", [NEEDLE])
    project.configure({"clean": {"python": ["rules.py:note"]}}, {"format": "documents"})
    project.build()
    (tmp_path / "ran").unlink()
    assert len(fates(call)) == 1 and not (tmp_path / "ran").exists()


def test_a_source_file_is_named_by_its_path(project, call):
    project.put("lib/a.py", "\n".join(FILLER).encode())
    project.put("lib/b.py", b"def add(a, b):\n    return a + b\n")
    project.configure({"read_as": "text"}, {"last_sequence": "pad"})
    project.build()
    (hit,) = call("find", "def add(a,b): return a+b")[2]
    assert places([hit]) == [("lib/b.py", 1)]
    assert "return a + b" in "".join(decoded(project, hit["datasets"]["pretrain"]["keys"]))


@pytest.mark.slow
def test_conversations_are_searched(project, call):
    turns = [[("user", f"Question {n}?"), ("assistant", f"Answer {n}.")] for n in range(5)]
    records = [{"messages": [{"role": r, "content": c} for r, c in own]} for own in turns]
    project.put("../chat/a.jsonl", jsonl(records))
    project.write("a.jsonl", FILLER)
    project.settings["instruct"] = {"chat": {"files": "chat", "tokenizer": "mistral-v3"}}
    project.add_dataset("sft", sources=["chat"])
    assert not project.build().failed
    (hit,) = call("find", "answer 3")[2]
    (key,) = hit["datasets"]["sft"]["matching_keys"]
    assert (hit["corpus"], hit["line"]) == ("chat", 4)
    assert "Answer 3." in call("trace", "sft", key)[2][0]["text"]


@pytest.mark.parametrize("name", ["big.jsonl", "big.jsonl.zst"])
def test_workers_share_one_file_and_keep_its_order(project, call, monkeypatch, name):
    monkeypatch.setattr(runner, "MIN_STRIPE_BYTES", 100)
    monkeypatch.setattr(files, "_LARGE_FILE_BYTES", 100)
    texts = (f"{n} {NEEDLE if n % 900 == 0 else ''} {'word ' * 200}" for n in range(1, 5000))
    data = jsonl({"text": text} for text in texts)
    project.put(name, zstandard.compress(data) if name.endswith("zst") else data)
    assert [hit["line"] for hit in call("find", NEEDLE)[2]] == [900, 1800, 2700, 3600, 4500]
    assert [hit["line"] for hit in call("find", "word", "--limit", "3")[2]] == [1, 2, 3]


def test_the_limit_is_reported_only_when_it_hides_a_document(project, call, monkeypatch):
    for name in "abc":
        project.write(f"{name}.jsonl", [NEEDLE] * 2)
    _, said, hits = call("find", NEEDLE, "--limit", "3")
    assert places(hits) == [("a.jsonl", 1), ("a.jsonl", 2), ("b.jsonl", 1)]
    assert "the limit was reached" in said
    monkeypatch.setattr(corpus_search, "_DEFAULT_BYTES", len(NEEDLE))
    assert "the limit was reached" in call("find", NEEDLE)[1]
    assert "limit" not in call("find", NEEDLE, "--limit", "6")[1]


def test_a_documents_text_cannot_drive_the_terminal(project, call, capsys):
    project.put("a.jsonl", jsonl([{"text": f"\x1b[2J{NEEDLE}\n  pretrain: no", "id": "a\nb\x07"}]))
    assert main(["find", NEEDLE]) == 0
    assert capsys.readouterr().out.splitlines()[:2] == [
        "web/a.jsonl:1, id a\\nb\\x07",
        f"  | \\x1b[2J{NEEDLE} pretrain: no",
    ]


def batches_of(loader, epochs):
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        yield from ([tuple(row) for row in batch.tolist()] for batch in loader)


def steps_with(batches, project, keys):
    sequences = shards.sequences(project.dataset)
    return sorted(
        (step, key)
        for key in keys
        for step, batch in enumerate(batches)
        for row in batch
        if row == tuple(sequences[int(key)])
    )


def listed_steps(fate):
    return sorted((step["step"], step["key"]) for step in fate["steps"])


@pytest.mark.parametrize("per_epoch", [None, 37])
def test_a_seed_gives_the_steps_of_the_loader(project, call, with_needle, per_epoch):
    loader = TokenLoader(project.dataset, 7, seed=3, samples_per_epoch=per_epoch)
    batches, steps = list(batches_of(loader, 12 if per_epoch else 2)), []
    flags = ["--seed", "3", "--global-batch-size", "7"]
    flags += ["--samples-per-epoch", str(per_epoch)] if per_epoch else []
    for epoch in range(12 if per_epoch else 2):
        (fate,) = fates(call, NEEDLE, *flags, "--epoch", str(epoch))
        steps += listed_steps(fate)
    assert steps and steps == steps_with(batches, project, fate["keys"])
    (fate,) = fates(call, NEEDLE, *flags)
    assert fate["steps"] and set(listed_steps(fate)) <= set(steps)
    assert len(fate["steps"]) == len({step["key"] for step in fate["steps"]})
    spans = call("trace", "pretrain", "--document", "a.jsonl:3", *flags)[2]
    assert sorted(s for span in spans for s in listed_steps(span)) == listed_steps(fate)


def test_a_state_gives_its_build_its_stages_and_what_was_seen(project, call, with_needle):
    project.add_corpus("other", [text.upper() for text in FILLER[:9]])
    first = project.add_dataset("first", sources=["other"])
    project.build()
    loader = TokenLoader([first, project.dataset], 5, seed=1)
    batches = list(batches_of(loader, 2))
    (before,) = fates(call)
    expected = steps_with(batches, project, before["keys"])
    done = expected[-2][0]
    loader.set_epoch(0)
    loader.set_epoch(1)
    for _ in zip(range(done - len(batches) // 2), loader, strict=False):
        pass
    (project.folder / "state.json").write_text(json.dumps(loader.state_dict()))
    project.configure(dataset={"seed": 9})
    project.build()
    (fate,) = fates(call, NEEDLE, "--state", "state.json")
    assert (fate["build"], fate["stale"]) == (before["build"], True)
    assert listed_steps(fate) == expected
    assert [step["seen"] for step in fate["steps"]] == [step < done for step, _ in expected]
    spans = call("trace", "pretrain", "--document", "a.jsonl:3", "--state", "state.json")[2]
    assert sorted(step for span in spans for step in listed_steps(span)) == expected


def test_a_seed_needs_a_batch_size(project, call, with_needle):
    for command in (["find", NEEDLE], ["trace", "pretrain", "--document", "a.jsonl:3"]):
        status, said, _ = call(*command, "--seed", "1")
        assert status == 2 and "--global-batch-size" in said


@pytest.mark.parametrize(
    "settings",
    [
        {"format": "megatron"},
        {"format": "npy", "packing": "best_fit"},
        {"repeat": "2", "max_epochs": 2},
        {"segment_tokens": 2000},
        {"segment_tokens": 2000, "format": "megatron"},
    ],
    ids=str,
)
def test_the_marked_steps_hold_the_text_in_any_layout(project, call, with_needle, settings):
    project.configure(dataset=settings)
    assert not project.build().failed
    (fate,) = fates(call, NEEDLE, "--seed", "0", "--global-batch-size", "1")
    rows = [project.tokenizer.decode(b[0]) for b in batches_of(TokenLoader(project.dataset), 1)]
    step_of = {step["key"]: step["step"] for step in fate["steps"]}
    assert ("-" in fate["keys"][0]) == ("segment_tokens" in settings)
    marked = "".join(rows[step_of[key]] for key in fate["matching_keys"])
    assert marked.count(NEEDLE) == (2 if "repeat" in settings else 1)


def test_a_removed_passage_is_not_found_once_it_is_trimmed(project, call):
    footer = f"{NEEDLE} the readers of this site, who see this footer on each of its pages."
    project.write("a.jsonl", [f"{n} {' '.join(FILLER[n : n + 3])}\n{footer}" for n in range(9)])
    project.configure({"clean": {"repeated": {"min_chars": 50, "min_documents": 3}}})
    _, said, hits = call("find", NEEDLE)
    assert len(hits) == 9 and "repeated passages still there" in said
    assert not project.build().failed
    whole = "".join(decoded(project, range(project.info()["sequences"])))
    assert len(call("find", NEEDLE)[2]) <= 1 and whole.count(NEEDLE) <= 1


@pytest.mark.slow
def test_a_project_on_s3_is_searched(project, call, s3):
    s3.pipe("bucket/raw/a.jsonl", jsonl({"text": text} for text in [NEEDLE, NEEDLE, *FILLER]))
    project.configure({"files": "s3://bucket/raw"}, {"dedup": "exact"}, output="s3://bucket/out")
    assert call("build")[0] == 0
    assert [fate["left_out"] for fate in fates(call)] == [None, "duplicate"]


@pytest.mark.slow
def test_a_cluster_searches(project, call, with_needle, tmp_path):
    with closing(Cluster(tmp_path)) as cluster:
        cluster.add_workers(([], {}))
        project.configure(compute={"dask": cluster.address})
        assert places(call("find", NEEDLE)[2]) == [("a.jsonl", 3)]
