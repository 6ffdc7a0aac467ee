"""A large dataset is built in segments, and a change rewrites only those that it touches."""

import random
import shutil
from collections import Counter
from functools import partial

import pytest

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.errors import SettingsError
from dataprep_assets.loader import TokenDataset, TokenLoader
from dataprep_assets.mixture import step
from dataprep_assets_tests.support import code, shards
from dataprep_assets_tests.support.chats import CHATML, dialogue
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.fine_tuning import rows_of, sft
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.segments import (
    build_folder,
    info_of,
    segmented,
    shard_sizes,
    stored_bytes,
    texts,
)

WHOLE = {"format": "megatron", "sequences_per_shard": None}


def documents_in(dataset):
    return Counter(map(tuple, shards.megatron_documents(dataset)))


def with_second_source(project, files):
    for number in range(files):
        project.put(
            f"../books/{number}.jsonl", jsonl({"text": t} for t in texts(500 + number, 80 // files))
        )
    project.settings["corpora"]["books"] = {"files": "books"}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"sources": {"web": 3, "books": {"weight": 1, "max_epochs": 4}}, "validation": 0.3},
        {"keep": {"fraction": 0.6}, "repeat": "CASE WHEN tokens > 60 THEN 3 ELSE 1 END"},
    ],
)
def test_segments_hold_what_one_build_holds(project, call, settings):
    with_second_source(project, 2)
    segmented(project, **WHOLE, **settings)
    whole = project.add_dataset(
        "whole", **project.settings["datasets"]["pretrain"] | {"segment_tokens": False}
    )
    built(project)
    for side in ("", "validation") if "validation" in settings else ("",):
        assert documents_in(project.dataset / side) == documents_in(whole / side)
        sizes = [
            sum(own["sources"].values()) for own in info_of(project.dataset / side)["segments"]
        ]
        assert len(sizes) > 1
        assert max(sizes) <= 6000
    assert "segments" not in info_of(whole)
    assert call("verify")[0] == call("verify", "pretrain")[0] == 0


def test_a_dataset_within_the_limit_has_the_same_bytes_as_without_one(project):
    built(segmented(project, files=3))
    before = shard_sizes(project.dataset)
    project.configure(dataset={"segment_tokens": False})
    built(project)
    assert shard_sizes(project.dataset) == before


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_bytes_depend_on_no_history(project, monkeypatch, seed):
    pick = random.Random(seed)
    with_second_source(project, pick.choice([1, 20]))
    settings = {"dedup": "exact", "sources": {"web": 4, "books": {"weight": 1, "max_epochs": 9}}}
    settings |= [{}, {"keep": {"tokens": 15_000}}, WHOLE, {"packing": "best_fit"}][seed]
    built(segmented(project, 30, 4000, **settings))
    for turn in range(6):
        name, change = pick.choice(sorted(project.texts)), pick.choice(["add", "edit", "delete"])
        if change == "add":
            project.write(f"{pick.random()}.jsonl", texts(100 + turn) + project.texts[name][:3])
        elif change == "edit":
            project.write(name, project.texts[name][2:] + texts(200 + turn, 3))
        else:
            project.delete(name)
        built(project)
    monkeypatch.setattr(step, "Workspace", partial(Workspace, task_rows=41, limits=Limits(900, 4)))
    project.configure(output="cold")
    built(project)
    assert stored_bytes(project.folder / "cold/datasets/pretrain") == stored_bytes(project.dataset)


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "limit"), [({}, 0.1), ({"keep": {"tokens": 200_000}}, 0.25)])
def test_one_new_file_among_400_rewrites_little(project, settings, limit):
    segmented(project, 400, 15_000 if settings else 22_000, sequences_per_shard=200, **settings)
    built(project)
    assert 16 <= len(info_of(project.dataset)["segments"]) <= 28
    for number in range(400, 404):
        before = shard_sizes(project.dataset)
        project.write(f"{number}.jsonl", texts(number))
        built(project)
        after = shard_sizes(project.dataset)
        assert sum(after[name] for name in after.keys() - before) <= limit * sum(after.values())


def test_the_summary_says_how_much_was_kept_and_shards_are_not_written_again(project):
    built(segmented(project, 60, 12_000))
    before = {path: path.stat().st_mtime_ns for path in shards.shard_paths(project.dataset)}
    project.write("7.jsonl", texts(7)[1:])
    (plan,) = (plan for plan in built(project).finished if plan.step.name == "pretrain/shards")
    count = len(info_of(project.dataset)["segments"])
    assert f"Kept {count - 1} of {count} segments" in "".join(plan.step.outcome(plan).details)
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_each_segment_has_a_source_of_one_file(project):
    project.add_corpus("books", texts(900, 600))
    built(segmented(project, 120, 20_000, sources=["web", "books"]))
    segments = info_of(project.dataset)["segments"]
    shares = [own["sources"]["books"] / sum(own["sources"].values()) for own in segments]
    assert len(shares) > 5
    assert all(share == pytest.approx(600 / 2040, abs=0.15) for share in shares)


@pytest.mark.parametrize("format", ["json", "megatron", "llmc"])
def test_the_loaders_and_trace_agree_on_every_sequence(project, call, small_shards, format):
    with_second_source(project, 2)
    built(segmented(project, 20, format=format, sources=["web", "books"]))
    rows, info = TokenDataset(project.dataset, sources=True), info_of(project.dataset)
    assert len(rows) == sum(sum(own["sources"].values()) // 32 for own in info["segments"])
    loaded = [row.tolist() for (row,) in TokenLoader(build_folder(project.dataset))]
    assert sorted(loaded) == sorted(rows[n]["input_ids"].tolist() for n in range(len(rows)))
    for number in range(0, len(rows), 97):
        row, spans = rows[number], call("trace", "pretrain", str(number))[2]
        assert "".join(s["text"] for s in spans) == code.decoded(project, row["input_ids"].tolist())
        assert [rows.sources[row["source_ids"][s["start"]]] for s in spans] == [
            s["corpus"] for s in spans
        ]
        assert (row["position_ids"] == 0).nonzero().ravel().tolist() == [s["start"] for s in spans]
        assert call("trace", "pretrain", spans[0]["key"])[2] == spans
    step = call("trace", "pretrain", "--step", "5", "--seed", "0", "--global-batch-size", "1")[2]
    assert "".join(span["text"] for span in step) == code.decoded(project, loaded[5])


@pytest.mark.parametrize("settings", [{"last_sequence": "pad"}, {"packing": "best_fit"}, WHOLE])
def test_trace_finds_a_documents_sequences(project, call, settings):
    built(segmented(project, 20, where="tokens > 55", **settings))
    members = (
        {}
        if settings is WHOLE
        else {
            k: v for p in shards.shard_paths(project.dataset) for k, v in shards.members(p).items()
        }
    )
    for number in range(0, 20, 4):
        spans = call("trace", "pretrain", "--document", f"{number}.jsonl:3")[2]
        found = "".join(span["text"] for span in sorted(spans, key=lambda span: span["offset"]))
        assert found == texts(number)[2] + "<|endoftext|>"
        for span in spans if members else ():
            assert (
                code.decoded(project, members[f"{span['key']}.json"][span["start"] : span["end"]])
                == span["text"]
            )
    assert "(where)" in call("trace", "pretrain", "--document", "3.jsonl:1")[1]


def test_a_build_names_its_shards_as_any_other_does(project, call):
    built(segmented(project, **WHOLE))
    folder, rows = build_folder(project.dataset), shards.manifest(project.dataset)
    for number, row in enumerate(rows):
        for suffix in ("bin", "idx"):
            assert (folder / f"shard-{number:07}.{suffix}").samefile(
                project.dataset / f"{row['shard']}.{suffix}"
            )
    assert shards.megatron_documents(folder) == shards.megatron_documents(project.dataset)
    (folder / "shard-0000001.bin").unlink()
    assert call("verify", str(folder))[0] == 1
    assert [task.step.name for task in built(project).built] == ["pretrain/shards"]
    assert (folder / "shard-0000001.bin").exists()


@pytest.mark.parametrize("format", ["json", "megatron"])
def test_a_copy_with_its_segments_gives_masks_without_the_cache(project, tmp_path, format):
    built(segmented(project, 8, 3000, format=format))
    folder = build_folder(project.dataset)
    for part in (folder, project.dataset / "segments"):
        shutil.copytree(part, tmp_path / "copy" / part.name, symlinks=True)
    copy, original = TokenDataset(tmp_path / "copy" / folder.name), TokenDataset(folder)
    assert all(copy[n]["position_ids"].equal(original[n]["position_ids"]) for n in range(len(copy)))


def test_documents_as_text(project, call):
    built(segmented(project, 20, format="documents"))
    assert sorted(texts_written(project)) == sorted(project.all_texts())
    assert call("verify")[0] == 0


@pytest.mark.parametrize("is_build", [False, True])
def test_documents_in_segments_are_a_corpus(project, is_build):
    built(segmented(project, 20, format="documents", validation=0.1))
    project.write("0.jsonl", texts(77))
    built(project)
    expected = sorted(texts_written(project))
    folder = build_folder(project.dataset) if is_build else project.dataset
    project.configure({"files": str(folder)}, {"validation": 0}, output="again")
    built(project)
    assert sorted(texts_written(project, project.folder / "again/datasets/pretrain")) == expected


@pytest.mark.parametrize("format", ["parquet", "pairs"])
def test_fine_tuning_datasets(project, call, format):
    records = [
        dialogue(f"Q{n}", prose(n, 1))
        if format == "parquet"
        else {"prompt": f"Q{n}", "chosen": prose(n, 1), "rejected": "No."}
        for n in range(200)
    ]
    built(sft(project, records, CHATML, format=format, segment_tokens=2000))
    assert len(info_of(project.dataset)["segments"]) > 3
    lines = [row["line"] for row in rows_of(project.dataset)]
    assert sorted(line if format == "pairs" else line[0] for line in lines) == list(range(1, 201))
    (span,) = call("trace", "pretrain", "--document", "a.jsonl:8")[2]
    assert "Q7" in span["text"]
    assert call("trace", "pretrain", "150")[2][0]["line"] in (
        lines[150],
        *([] if format == "pairs" else lines[150]),
    )
    assert call("verify")[0] == 0
    assert format == "pairs" or len(list(TokenLoader(project.dataset, masks=True))) == 200


@pytest.mark.parametrize("budget", [{}, {"keep": {"tokens": 9000}}])
def test_a_repository_stays_in_one_piece(project, budget):
    files = code.repositories(80)
    built(code.tree(project, files, segment_tokens=3000, **budget))
    assert len(info_of(project.dataset)["segments"]) > 2
    for paths in code.paths_of(project, files):
        name = paths[0].partition("/")[0]
        assert sorted(paths) == sorted(path for path in files if path.startswith(f"{name}/"))


@pytest.mark.parametrize(
    "name",
    [
        "shard-0000000.tar",
        "shard-0000000.spans",
        "dataset.json",
        "files.json",
        "extents.bin",
        "manifest.jsonl",
    ],
)
def test_a_damaged_segment_is_found_and_mended(project, call, name):
    built(segmented(project, 20))
    before, file = (
        stored_bytes(project.dataset),
        shards.shard_paths(project.dataset)[1].with_name(name),
    )
    file.write_bytes(bytes(len(file.read_bytes())))
    status, _, found = call("verify")
    assert status == 1
    assert any(fault["file"].endswith(f"{file.parent.name}/{name}") for fault in found["faults"])
    built(project)
    assert stored_bytes(project.dataset) == before
    assert call("verify")[0] == 0


def test_a_missing_segment_is_made_again(project):
    built(segmented(project, 20))
    before = stored_bytes(project.dataset)
    shutil.rmtree(shards.shard_paths(project.dataset)[0].parent)
    built(project)
    assert stored_bytes(project.dataset) == before


def test_a_later_phase_takes_the_rest_of_a_pinned_build(project, call):
    built(segmented(project, keep={"fraction": 0.5}, **WHOLE))
    first, build = documents_in(project.dataset), call("pin", "pretrain")[2]["build"]
    rest = project.add_dataset("rest", format="megatron", after=f"pretrain/{build}")
    built(project)
    assert first + documents_in(rest) == Counter(
        tuple(project.ids(text)) for text in project.all_texts()
    )


def test_gc_keeps_the_segments_that_staying_builds_share(project, call):
    built(segmented(project))
    pinned, needed = build_folder(project.dataset), set(shards.shard_paths(project.dataset))
    call("pin", "pretrain")
    for number in range(3):
        project.write(f"{number}.jsonl", texts(100 + number))
        built(project)
    call("gc", "--keep", "1")
    needed |= set(shards.shard_paths(project.dataset))
    assert set(project.dataset.glob("segments/*/*.tar")) == needed
    builds = {pinned.name, build_folder(project.dataset).name}
    assert {path.name for path in project.dataset.iterdir()} == {
        *builds,
        "segments",
        "manifest.jsonl",
    }
    assert {path.stem for path in project.dataset.glob("segments/*.jsonl")} == builds
    assert call("verify", f"pretrain/{pinned.name}")[0] == call("verify")[0] == 0


def test_gc_removes_all_of_a_removed_dataset(project, call):
    built(segmented(project, 20))
    project.add_dataset("other")
    del project.settings["datasets"]["pretrain"]
    project.put("../dataprep.yaml", jsonl([project.settings]))
    assert call("gc", "--removed", "pretrain")[0] == 0
    assert not [path for path in project.dataset.rglob("*") if not path.is_dir()]


def test_segments_too_small_for_their_sequences_are_refused(project):
    project.configure(dataset={"segment_tokens": 100})
    with pytest.raises(SettingsError, match="at least 128"):
        project.graph()
