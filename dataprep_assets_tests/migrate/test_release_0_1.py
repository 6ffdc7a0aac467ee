"""Every kind of output, as version 0.1 stored it."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.engine.maintain.verification import verify_project
from dataprep_assets.engine.model.step import no_display
from dataprep_assets.loader import ImageTextLoader, TokenLoader
from dataprep_assets.shards.builds.build import open_build
from dataprep_assets.shards.inspect.verify import verify
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support import damage, shards
from dataprep_assets_tests.support.stored import redone, restore, trainers_files

DATASETS = ["pretrain", "mixed", "mixed/validation", "texts"]


@pytest.fixture
def stored(project):
    return restore(project, "v1")


def test_a_stored_build_is_sound_and_nothing_costly_is_made_again(stored):
    for name in DATASETS:
        assert verify(open_build(locate(f"{stored.out}/datasets/{name}")), stored.pool) == []
    before = trainers_files(stored)
    assert redone(stored.build()) == []
    assert {p: data for p, data in trainers_files(stored).items() if ".spans" not in p} == before
    assert stored.build().built == []


def test_stored_token_files_give_the_stored_shards_again(stored):
    before = trainers_files(stored)
    shutil.rmtree(stored.out / "datasets")
    assert redone(stored.build("pretrain", "mixed", "texts")) == []
    shards_in = [
        sorted(
            (Path(path).name, data)
            for path, data in files.items()
            if re.search(r"shard-\d+\.(?!spans)", path)
        )
        for files in (before, trainers_files(stored))
    ]
    assert shards_in[0] == shards_in[1]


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
    assert redone(stored.build("pretrain", "mixed")) == []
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
    assert redone(stored.build()) == []


def verified(project):
    return verify_project(project.graph(), [], project.pool, no_display).damaged


def test_results_gain_checksums(stored):
    assert verified(stored) == []
    for kind in ("index", "entropies"):
        damage.flip(next(stored.out.glob(f"cache/{kind}/*.{kind}")), random.Random(0))
    assert len(verified(stored)) == 2


@pytest.mark.parametrize("kind", ["tokens", "entropies", "index"])
def test_a_result_that_is_damaged_gains_no_checksum(stored, kind):
    file = max(stored.out.glob(f"cache/{kind}/*.{kind}"), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[:-9])
    assert [label.split()[0].partition("/")[2] for label in redone(stored.build())] == [kind]


@pytest.mark.parametrize(
    ("pattern", "sound", "damaged"),
    [
        ("cache/tokens/*.done-*", rb'"tokens": \d+', b'"tokens": 999'),
        ("datasets/pretrain/*/manifest.jsonl", rb'"sha256":".', b'"sha256":"x'),
    ],
)
def test_a_file_that_still_parses_is_not_taken_for_sound(project, pattern, sound, damaged):
    restore(project, "v1")
    before = shards.published_bytes(project.dataset)
    for file in project.out.glob(pattern):
        file.write_bytes(re.sub(sound, damaged, file.read_bytes()))
    assert project.build("pretrain", "mixed", "texts").failed == []
    after = shards.published_bytes(project.dataset)
    assert [name for name in before if after[name] != before[name] and "shard-" in name] == []
    assert verified(project) == []
