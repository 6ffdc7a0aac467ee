"""Output that an earlier version stored. The folders in stored/ are never made again."""

import json
import shutil
from pathlib import Path

import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.loader import ImageTextLoader, TokenLoader
from dataprep_assets.shards.builds.build import open_build
from dataprep_assets.shards.inspect.verify import verify
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.damage import CORRECTED
from dataprep_assets_tests.support.project import names

STORED = Path(__file__).parent.parent / "stored"
DATASETS = ["pretrain", "mixed", "mixed/validation", "texts"]


@pytest.fixture(params=["v1"])
def stored(request, project):
    shutil.copytree(STORED / request.param, project.folder, dirs_exist_ok=True)
    return project


def test_a_stored_build_is_sound_and_only_corrected_results_are_made_again(stored):
    for name in DATASETS:
        assert verify(open_build(locate(f"{stored.out}/datasets/{name}")), stored.pool) == []
    report = stored.build()
    assert (names(report.built), report.failed) == (CORRECTED, [])
    assert stored.build().built == []


def test_stored_token_files_give_the_stored_shards_again(stored):
    def published():
        files = [file for file in stored.out.glob("datasets/**/*") if file.is_file()]
        # A data card names the version that made it, and the first release wrote no spans.
        return {file: file.read_bytes() for file in files if file.suffix not in (".html", ".spans")}

    before = published()
    shutil.rmtree(stored.out / "datasets")
    built = names(stored.build("pretrain", "mixed", "texts").built)
    assert (built, published()) == (["mixed/shards", "pretrain/shards", "texts/shards"], before)


def test_stored_loader_states_resume_where_they_were(stored):
    saved = json.loads((stored.folder / "states.json").read_text())
    tokens = TokenLoader(stored.dataset, seed=3)
    tokens.load_state_dict(saved["tokens"]["state"])
    assert [batch[0].tolist() for batch in tokens] == saved["tokens"]["rest"]
    pictures = ImageTextLoader(stored.out / "image_text/pictures", seed=3)
    pictures.load_state_dict(saved["pictures"]["state"])
    assert [texts[0] for _, texts in pictures] == saved["pictures"]["rest"]


def test_a_stored_build_is_traced(stored, call):
    spans = call("trace", "pretrain", "--document", "tide")[2]
    assert {(span["file"], span["line"]) for span in spans} == {("a.jsonl", 1)}
    assert sum(span["end"] - span["start"] for span in spans) == spans[0]["document_tokens"]


def test_a_stored_build_keeps_its_shards_when_a_change_cannot_alter_them(stored):
    file = stored.folder / "dataprep.yaml"
    text = file.read_text().replace("max_epochs: 3", "max_epochs: 4")
    file.write_text(text.replace("sequences_per_shard: 4", "sequences_per_shard: 4, max_epochs: 2"))
    before = {file: file.stat().st_mtime_ns for file in stored.out.rglob("shard-*")}
    built = names(stored.build("pretrain", "mixed").built)
    assert built == ["mixed/mixture", "mixed/shards", "pretrain/mixture", "pretrain/shards"]
    assert {file: file.stat().st_mtime_ns for file in before} == before
    assert {file.suffix for file in set(stored.out.rglob("shard-*")) - set(before)} == {".spans"}
    test_stored_loader_states_resume_where_they_were(stored)


def test_going_back_to_a_stored_build_by_other_settings_writes_no_shard(stored):
    file = stored.folder / "dataprep.yaml"
    text, first = file.read_text(), stored.info()["build"]
    for change in ("seed: 99", "max_epochs: 2"):
        file.write_text(text.replace("sequences_per_shard: 4", f"sequences_per_shard: 4, {change}"))
        assert stored.build("pretrain").failed == []
    assert stored.info()["build"] == first


def test_the_stored_inputs_give_the_stored_shards_without_a_cache(stored):
    def shard_bytes(name):
        build = open_build(locate(f"{stored.out}/datasets/{name}"))
        files = Path(build.folder.url).glob("shard-*")
        return {file.name: file.read_bytes() for file in files if file.suffix != ".spans"}

    before = list(map(shard_bytes, DATASETS))
    shutil.rmtree(stored.out)
    assert stored.build("pretrain", "mixed", "texts").failed == []
    assert list(map(shard_bytes, DATASETS)) == before


def test_gc_keeps_all_that_a_stored_project_needs(stored):
    collect(stored.graph(), keep=1, dry_run=False)
    assert names(stored.build().built) == CORRECTED
