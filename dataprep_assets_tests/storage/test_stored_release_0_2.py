"""Every kind of output, as version 0.2 stored it. The folder in stored/ is never made again."""

import json
import shutil
from pathlib import Path

import pytest

from dataprep_assets.engine.garbage import collect
from dataprep_assets.loader import ImageTextLoader, TokenLoader
from dataprep_assets.tables import documents

STORED = Path(__file__).parent.parent / "stored" / "v1_release_0.2"


@pytest.fixture
def stored(project):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    return project


def outputs(project, *folders):
    """A data card names the version that made it, and no build makes a pin."""
    files = (file for folder in folders for file in (project.out / folder).rglob("*"))
    kept = (file for file in files if file.name not in ("report.html", "pinned"))
    return {file: file.read_bytes() for file in kept if file.is_file()}


def test_all_is_sound(stored, call):
    status, _, report = call("verify")
    assert report["faults"] == []
    assert status == 0


def test_nothing_is_made_again(stored):
    report = stored.build()
    assert report.failed == []
    assert report.built == []


def test_gc_keeps_all_that_is_needed(stored):
    collect(stored.graph(), keep=1, dry_run=False)
    assert stored.build().built == []


@pytest.mark.parametrize("name", ["pretrain", "anneal", "whole", "flat", "sft"])
def test_a_loader_resumes_with_the_same_ids_and_masks(stored, name):
    saved = json.loads((stored.folder / "states.json").read_text())[name]
    loader = TokenLoader(stored.out / "datasets" / name, seed=3, masks=True)
    loader.load_state_dict(saved["state"])
    rest = [{key: rows[0].tolist() for key, rows in batch.items()} for batch in loader]
    assert saved["rest"]
    assert rest[:2] == saved["rest"]


def test_the_images_load(stored):
    captions = [texts[0] for _, texts in ImageTextLoader(stored.out / "image_text/pictures")]
    assert sorted(captions) == ["number 0", "number 1"]


def test_the_reasons_for_leaving_documents_out_are_read(stored):
    table = documents(stored.folder, "web", "pretrain").set_index("id")
    reasons = table["left_out"][["d0", "d2", "d10", "d11"]].tolist()
    assert reasons == ["where", "contaminated", "near_duplicate", "filtered"]


def test_the_stored_cache_gives_the_stored_datasets_again(stored):
    before = outputs(stored, "datasets")
    for folder in ("datasets", "cache/mixture", "cache/shards"):
        shutil.rmtree(stored.out / folder)
    assert stored.build().failed == []
    assert outputs(stored, "datasets") == before


def test_the_stored_inputs_give_the_stored_training_plan_again(stored):
    before = outputs(stored, "finetunes")
    shutil.rmtree(stored.out)
    assert stored.build("assistant").failed == []
    assert before
    assert outputs(stored, "finetunes") == before
