"""`keep_builds`, and what keeps a build from it and from `gc`."""

import gc
import subprocess
import sys

import pytest

from dataprep_assets.loader import TokenDataset, TokenLoader
from dataprep_assets_tests.support.cleaning import built
from dataprep_assets_tests.support.segments import build_folder, segmented, texts


def builds_of(dataset):
    return {path.parent for path in dataset.glob("*/dataset.json")}


def edit(project, turn):
    project.write("0.jsonl", texts(100 + turn))
    built(project)
    return build_folder(project.dataset)


def cache_files(project):
    kinds = ("tokens", "mixture", "shards", "split_keys", "sources")
    return {kind: len(list((project.out / "cache" / kind).glob("*"))) for kind in kinds}


@pytest.mark.parametrize("segment_tokens", [False, 2000])
def test_older_builds_go_with_the_cache_that_only_they_needed(project, call, segment_tokens):
    built(segmented(project, 8, segment_tokens, keep_builds=2, validation=0.2))
    history, counts = [], []
    for turn in range(4):
        history.append(edit(project, turn))
        counts.append(cache_files(project))
    assert builds_of(project.dataset) == set(history[-2:])
    assert len(builds_of(project.dataset / "validation")) == 2
    assert counts[-1] == counts[-2]
    assert call("trace", f"pretrain/{history[-2].name}", "--document", "0.jsonl:2")[0] == 0
    assert call("verify")[0] == 0


def test_other_datasets_and_other_cache_stay(project):
    project.add_corpus("spare", texts(50))
    other = project.add_dataset("other")
    built(segmented(project, 2, keep_builds=1))
    before = set((project.out / "cache/tokens").iterdir())
    del project.settings["corpora"]["spare"]
    project.configure()
    edit(project, 0)
    assert (len(builds_of(project.dataset)), len(builds_of(other))) == (1, 2)
    assert before <= set((project.out / "cache/tokens").iterdir())


def test_pinned_and_named_builds_stay(project, call):
    built(segmented(project, 2, keep_builds=1))
    pinned = build_folder(project.dataset)
    call("pin", "pretrain")
    named = edit(project, 0)
    project.add_corpus("more", texts(50))
    project.add_dataset("later", sources=["more"], after=f"pretrain/{named.name}")
    edit(project, 1)
    edit(project, 2)
    assert builds_of(project.dataset) == {pinned, named, build_folder(project.dataset)}


@pytest.mark.parametrize("kind", [TokenLoader, TokenDataset])
def test_a_live_loader_keeps_its_build(project, call, kind):
    built(segmented(project, 8, 2000, keep_builds=1))
    first, reader = build_folder(project.dataset), kind(project.dataset)
    edit(project, 0)
    call("gc", "--keep", "1")
    assert first in builds_of(project.dataset)
    assert len(list(reader)) == len(reader)
    del reader
    gc.collect()
    call("gc")
    assert first not in builds_of(project.dataset)


@pytest.mark.parametrize("to_build", [False, True])
def test_a_loader_keeps_a_build_that_it_opened_through_a_link(project, call, to_build):
    built(segmented(project, 8, 3000, keep_builds=1))
    first, link = build_folder(project.dataset), project.folder / "data"
    link.symlink_to(first if to_build else project.dataset)
    assert call("verify", str(link))[0] == 0
    reader = TokenDataset(link)
    edit(project, 0)
    assert first in builds_of(project.dataset)
    assert len(list(reader)) == len(reader)


def test_a_build_stays_if_a_corpus_names_one_of_its_links(project, call):
    built(segmented(project, 8, 3000, format="documents"))
    shard = build_folder(project.dataset) / "shard-0000000.jsonl"
    project.settings["corpora"]["copy"] = {"files": str(shard)}
    project.configure(dataset={"segment_tokens": False, "keep": {"documents": 1}})
    built(project)
    assert "old builds" not in call("status")[1]
    call("gc", "--keep", "1")
    assert shard.exists()


@pytest.mark.slow
def test_a_loader_keeps_its_build_past_its_workers_and_not_past_its_death(project):
    built(segmented(project, 2, keep_builds=1))
    first = build_folder(project.dataset)
    program = (
        "import sys; from dataprep_assets.loader import TokenLoader\n"
        "loader = TokenLoader(sys.argv[1], workers=1)\n"
        "print(len(list(loader)), flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, project.dataset], **pipes) as trainer:
        assert int(trainer.stdout.readline())
        edit(project, 0)
        assert first in builds_of(project.dataset)
        trainer.kill()
    edit(project, 1)
    assert builds_of(project.dataset) == {build_folder(project.dataset)}


def test_status_says_when_old_builds_take_more_room_than_the_current_one(project, call):
    built(segmented(project, 4))
    assert "old builds" not in call("status")[1]
    for turn in range(2):
        edit(project, turn)
    assert "`dataprep gc --keep 1` frees them" in call("status")[1]
    (task,) = (task for task in project.survey() if task.step.name == "pretrain/shards")
    assert "frees them" in task.step.metadata(task)["old builds"]
    call("gc", "--keep", "1")
    assert "old builds" not in call("status")[1]


def test_shared_segments_count_once(project, call):
    built(segmented(project, 80, 10_000))
    for turn in range(2):
        edit(project, turn)
    assert "old builds" not in call("status")[1]
