"""Megatron builds of version 0.1, which hold cut rows. The folder is never made again."""

import json
import shutil
from pathlib import Path

import pytest

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.stored import redone

STORED = Path(__file__).parent.parent / "stored" / "v1_megatron"
BUILD = "284e8fe616f06162"


@pytest.fixture
def stored(project):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    return project


def test_status_calls_them_stale_and_says_why(stored, call):
    stale = [task for task in call("status")[2]["stale"] if task["asset"].endswith("/shards")]
    assert [task["asset"] for task in stale] == ["pretrain/shards", "packed/shards"]
    assert all("hold cut rows" in task["reason"] for task in stale)


def test_the_next_build_holds_whole_documents(stored, call):
    assert redone(stored.build()) == []
    lengths = sorted(map(len, shards.megatron_documents(stored.dataset)))
    assert lengths == [5, 6, 7, 8]
    assert "cut rows" not in call("status")[1]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_they_verify_trace_and_resume(stored, call, rebuilt):
    if rebuilt:
        stored.build()
    saved = json.loads((stored.folder / "states.json").read_text())["tokens"]
    loader = TokenLoader(saved["state"]["path"], seed=3)
    loader.load_state_dict(saved["state"])
    assert [batch[0].tolist() for batch in loader] == saved["rest"]
    assert call("verify", f"pretrain/{BUILD}")[0] == 0
    flags = ["--state", "states.json", "--global-batch-size", "1"]
    spans = call("trace", "pretrain", *flags)[2]
    assert [span["text"] for span in spans] == ["<|endoftext|>", "the wren sings"]


def test_an_id_that_the_tokenizer_lacks_is_refused(stored):
    with (stored.dataset / BUILD / "shard-0000000.bin").open("r+b") as file:
        file.write(b"\xff\xff")
    with pytest.raises(ValueError, match="is damaged"):
        list(TokenLoader(stored.dataset))


def test_sources_need_no_cache(stored):
    shutil.rmtree(stored.out / "cache")
    loader = TokenLoader(stored.dataset, sources=True)
    found = sorted(batch["source_ids"][0].tolist() for batch in loader)
    assert loader.sources == ["first", "second"]
    assert found == shards.cut([[0] * 13, [1] * 13], 4)


def test_masks_of_best_fit_need_no_cache(stored):
    shutil.rmtree(stored.out / "cache")
    batches = TokenLoader(stored.out / "datasets/packed", masks=True)
    assert sorted(int((batch["labels"] != -100).sum()) for batch in batches) == [4, 5, 6, 7]
