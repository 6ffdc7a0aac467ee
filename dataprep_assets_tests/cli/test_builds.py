"""`pin`, `unpin`, the builds that `status` lists, and the output of removed entries."""

import json
import re
import shlex
import shutil
from itertools import islice
from pathlib import Path

import pytest
import torch

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards

STORED = Path(__file__).parent.parent / "stored" / "v1"


@pytest.fixture
def trained(project):
    """A build with a validation set, and a loader that has taken five batches of it."""
    project.fill()
    project.configure(dataset={"validation": 0.2})
    project.build()
    project.first, project.loader = project.info()["build"], TokenLoader(project.dataset, 3, seed=4)
    list(islice(project.loader, 5))
    # Without its lease it is like any other trainer, whose build only a pin keeps.
    for lease in (project.out / "cache/runs").glob("read-*"):
        lease.unlink()
    return project


def move_on(project, count=30):
    project.fill("ab", count)
    assert project.build().failed == []


def test_gc_keeps_a_pinned_build_with_its_validation_set_and_its_tokens(trained, call):
    held_out = shards.shard_paths(trained.dataset / "validation")[0].parent
    assert call("pin", "pretrain")[2]["build"] == trained.first
    move_on(trained)
    between = trained.dataset / trained.info()["build"]
    move_on(trained, 40)
    call("gc", "--keep", "1")
    assert not between.exists()
    assert call("verify", f"pretrain/{trained.first}")[0] == 0
    assert call("trace", f"pretrain/validation/{held_out.name}", "0")[0] == 0
    assert len(list(trained.dataset.glob("validation/*/dataset.json"))) == 2


def test_a_pin_keeps_the_validation_set_that_its_build_had_then(trained, call):
    held_out = shards.shard_paths(trained.dataset / "validation")[0].parent
    call("pin", "pretrain")
    # A copy of a held-out text changes the validation set, and not the training set.
    rows = call("trace", "pretrain/validation", "0")[2]
    trained.write("z.jsonl", [trained.texts[rows[0]["file"]][rows[0]["line"] - 1]])
    trained.build()
    assert trained.info()["build"] == trained.first
    assert shards.shard_paths(trained.dataset / "validation")[0].parent != held_out
    call("gc", "--keep", "1")
    assert (held_out / "manifest.jsonl").exists()


def test_gc_leaves_a_removed_datasets_shards_that_a_corpus_reads(project, call):
    project.fill()
    texts = project.add_dataset("texts", format="documents")
    project.build()
    del project.settings["datasets"]["texts"]
    project.configure(corpus={"files": "out/datasets/texts/*/shard-*.jsonl"})
    assert call("status")[2]["removed"] == []
    assert call("gc", "--removed", "texts")[0] == 2
    assert shards.records(texts)


def test_a_pin_outlives_the_cache(trained, call):
    call("pin", f"pretrain/{trained.first}")
    shutil.rmtree(trained.out / "cache")
    move_on(trained)
    call("gc", "--keep", "1")
    assert (trained.dataset / trained.first / "manifest.jsonl").exists()


def test_resuming_on_a_build_that_was_unpinned_and_removed_says_so(trained, call):
    call("pin", "pretrain")
    move_on(trained)
    assert call("unpin", "pretrain")[2]["build"] == trained.first
    call("gc", "--keep", "1")
    state, message = trained.loader.state_dict(), "That build was removed.*dataprep pin"
    with pytest.raises(ValueError, match=message):
        TokenLoader(state["path"])
    with pytest.raises(ValueError, match=message):
        TokenLoader(trained.dataset, seed=4).load_state_dict(state)
    with pytest.raises(ValueError, match=r"is gone.*dataprep pin"):
        list(trained.loader)
    (trained.folder / "state.json").write_text(json.dumps(state))
    assert re.search(message, call("trace", "pretrain", "--state", "state.json")[1])


def test_unpin_does_not_guess_among_several_pins(trained, call):
    assert call("unpin", "pretrain")[0] == 2
    call("pin", "pretrain")
    move_on(trained)
    call("pin", "pretrain")
    assert f"pretrain/{trained.first}" in call("unpin", "pretrain")[1]
    assert call("unpin", f"pretrain/{trained.first}")[0] == 0
    assert "there is no build" in call("pin", f"pretrain/{'0' * 16}")[1]


def test_status_lists_the_builds_with_their_sizes(trained, call):
    call("pin", "pretrain")
    move_on(trained)
    _, said, result = call("status")
    listed = [build for build in result["builds"] if build["dataset"] == "pretrain"]
    assert [(build["current"], build["pinned"]) for build in listed] == [
        (True, False),
        (False, True),
    ]
    for build in result["builds"]:
        files = (trained.out / "datasets" / build["dataset"] / build["build"]).iterdir()
        assert build["bytes"] == sum(file.stat().st_size for file in files)
    assert re.search(rf"pretrain/{trained.first} +[\d.]+kB .* pinned", said)


def test_the_command_that_status_gives_deletes_all_that_removed_entries_left(project, call):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    builds = [*project.out.glob("datasets/mixed/*/dataset.json"), *project.out.glob("models/*/*/*")]
    mine = {project.out / "datasets/mixed/notes.txt", *(path.with_name("a.txt") for path in builds)}
    for file in mine:
        file.write_text("mine")
    kept = shards.published_bytes(project.dataset)
    settings = (project.folder / "dataprep.yaml").read_text()
    (project.folder / "dataprep.yaml").write_text(settings[: settings.index("  mixed:")])
    _, said, result = call("status")
    entries = [removed["entry"] for removed in result["removed"]]
    assert entries == ["chat", "mixed", "pictures", "texts", "web"]
    for command in re.findall("`dataprep (gc .*)` deletes", said):
        assert call(*shlex.split(command))[0] == 0
    left = {file for file in project.out.rglob("*") if file.is_file() and "cache" not in file.parts}
    assert left == {*mine, *map(project.dataset.joinpath, kept)}
    assert call("status")[2]["removed"] == []


def test_gc_removes_no_entry_that_is_in_the_project_or_pinned(trained, call):
    assert call("gc", "--removed", "pretrain")[0] == 2
    call("pin", "pretrain")
    trained.settings["datasets"]["renamed"] = trained.settings["datasets"].pop("pretrain")
    trained.put("../dataprep.yaml", json.dumps(trained.settings).encode())
    command = re.search("`dataprep (unpin .*)`", call("gc", "--removed", "pretrain")[1])[1]
    assert call(*shlex.split(command))[0] == 0
    call("gc", "--removed", "pretrain", "--dry-run")
    assert trained.dataset.exists()
    call("gc", "--removed", "pretrain")
    assert not trained.dataset.exists()


@pytest.mark.parametrize("saved_as", ["json", "checkpoint"])
def test_trace_follows_a_state_to_the_next_batch_of_its_own_build(trained, call, saved_as):
    sequences, file = shards.sequences(trained.dataset), trained.folder / "saved"
    if saved_as == "json":
        file.write_text(json.dumps(trained.loader.state_dict()), "utf-8-sig")
    else:
        torch.save({"model": {"w": torch.ones(3)}, "data": [trained.loader.state_dict()]}, file)
    move_on(trained)
    keys = dict.fromkeys(span["key"] for span in call("trace", "pretrain", "--state", "saved")[2])
    assert [sequences[int(key)] for key in keys] == next(iter(trained.loader)).tolist()
    by_step = call("trace", "pretrain", "--state", "saved", "--step", "5")[2]
    assert dict.fromkeys(span["key"] for span in by_step) == keys


def test_a_state_at_an_epochs_end_is_followed_by_the_next_epoch(trained, call):
    list(trained.loader)
    (trained.folder / "state.json").write_text(json.dumps(trained.loader.state_dict()))
    trained.loader.set_epoch(1)
    spans, sequences = (
        call("trace", "pretrain", "--state", "state.json")[2],
        shards.sequences(trained.dataset),
    )
    keys = dict.fromkeys(int(span["key"]) for span in spans)
    assert [sequences[key] for key in keys] == next(iter(trained.loader)).tolist()


@pytest.mark.parametrize(
    "content", ["", "{}", "[1]", '{"build": "a", "position": -1}', "PK\x03\x04"]
)
def test_a_file_that_has_no_state_is_named(trained, call, content):
    (trained.folder / "state.json").write_text(content)
    status, said, _ = call("trace", "pretrain", "--state", "state.json")
    assert (status, "--state: state.json" in said) == (2, True)


def test_a_state_of_another_dataset_is_refused(trained, call):
    trained.add_dataset("other")
    trained.build()
    (trained.folder / "state.json").write_text(json.dumps(trained.loader.state_dict()))
    assert "which is not in" in call("trace", "other", "--state", "state.json")[1]
