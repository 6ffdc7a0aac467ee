"""Every kind of output, as version 0.2 stored it."""

import json
import re
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.loader import ImageTextLoader, TokenLoader
from dataprep_assets.tables import documents
from dataprep_assets_tests.support.stored import restore


@pytest.fixture
def stored(project):
    return restore(project, "v1_release_0.2")


def outputs(project, *folders):
    """A data card names the version that made it, and no build makes a pin."""
    files = (file for folder in folders for file in (project.out / folder).rglob("*"))
    kept = (file for file in files if file.name not in ("report.html", "pinned"))
    kept = (file for file in kept if file.parent.name != "tokenizer")
    return {file: file.read_bytes() for file in kept if file.is_file()}


def test_all_is_sound(stored, call):
    status, _, report = call("verify")
    assert report["faults"] == []
    assert status == 0


def comparable(files):
    """Leave out what version 0.2 did not know: overlaps, clusters' sizes and trained tokens."""

    def rows(data):
        table = pq.read_table(pa.BufferReader(data)).drop_columns("cluster_size").to_pylist()
        return [row | {"value": None} if row["kept_document"] is not None else row for row in table]

    def known(pairs):
        own = {key: value for key, value in pairs if key not in ("trained_tokens", "empty_answer")}
        # It had one name for skipped pairs and labelled answers.
        return own | ({"skipped": sum(own["skipped"].values())} if "skipped" in own else {})

    def read(file, data):
        if file.name in ("dataset.json", "files.json"):
            return json.loads(data, object_pairs_hook=known)
        return rows(data) if file.name == "verdicts.parquet" else data

    return {file: read(file, data) for file, data in files.items()}


def keep_packing(project):
    """Takes the upgrade step for a fine-tuning dataset."""
    settings = yaml.safe_load((file := project.folder / "dataprep.yaml").read_text())
    settings["datasets"]["sft"]["packing"] = "best_fit"
    file.write_text(yaml.safe_dump(settings, sort_keys=False))


def test_a_packed_build_still_opens_after_the_default_has_replaced_it(stored, call):
    (old,) = (stored.out / "datasets/sft").glob("?" * 16)
    assert stored.build("sft").failed == []
    assert len([*(stored.out / "datasets/sft").glob("?" * 16)]) == 2
    collect(stored.graph(), keep=None, dry_run=False)
    assert call("verify", str(old))[0] == 0
    assert any(run["trained"] for run in call("trace", str(old), "0")[2][0]["masked"])


def test_only_what_a_corrected_fault_may_have_touched_is_made_again(stored):
    """The corpus has `pii`. The instruct sets may have had marks, or a table's padding."""
    stored.survey()
    keep_packing(stored)
    before = comparable(outputs(stored, "datasets", "image_text", "finetunes"))
    report = stored.build()
    assert report.failed == []
    assert not {task.step.kind.name for task in report.built} & {"raw", "index"}
    assert comparable(outputs(stored, "datasets", "image_text", "finetunes")) == before
    assert stored.build().built == []


def test_a_stored_build_can_still_be_named_in_after(stored):
    (build,) = (folder.name for folder in (stored.out / "datasets/pretrain").glob("?" * 16))
    file = stored.folder / "dataprep.yaml"
    file.write_text(file.read_text().replace("after: pretrain", f"after: pretrain/{build}"))
    before = outputs(stored, "datasets/anneal")
    assert stored.build("anneal").failed == []
    after = outputs(stored, "datasets/anneal")
    assert [after[file] for file in after if file.suffix == ".tar"] == [
        before[file] for file in before if file.suffix == ".tar"
    ]


def test_gc_keeps_all_that_the_builds_need(stored, call):
    collect(stored.graph(), keep=1, dry_run=False)
    assert [call("trace", name, "0")[0] for name in ("pretrain", "sft")] == [0, 0]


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
    stored.build("pretrain")
    table = documents(stored.folder, "web", "pretrain").set_index("id")
    reasons = table["left_out"][["d0", "d2", "d10", "d11"]].tolist()
    assert reasons == ["where", "contaminated", "near_duplicate", "filtered"]


def test_the_stored_inputs_give_the_stored_datasets_again(stored):
    def without_version():
        files = outputs(stored, "datasets").items()
        return comparable({f: re.sub(rb'"format_version": ?\d,?', b"", data) for f, data in files})

    stored.survey()
    keep_packing(stored)
    before = without_version()
    for folder in ("datasets", "cache/mixture", "cache/shards"):
        shutil.rmtree(stored.out / folder)
    assert stored.build().failed == []
    assert without_version() == before


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ("d0", "where is false (where)"),
        ("d10", "The copy that was kept is web/a.jsonl"),
        ("d11", "gopher_short_doc (gopher_quality.min_words is 10), and its words is"),
    ],
)
def test_a_stored_build_says_why_it_lacks_a_document(stored, call, document, reason):
    for _ in ("before the upgrade", "after it"):
        assert reason in call("trace", "pretrain", "--document", document)[1]
        stored.survey()


def test_a_stored_build_gains_a_table_of_verdicts_that_agrees_with_its_accounts(stored):
    stored.survey()
    (folder,) = (stored.out / "datasets/pretrain").glob("?" * 16)
    query = "SELECT left_out, count(*), sum(tokens) FROM read_parquet(?) GROUP BY 1"
    rows = duckdb.execute(query, [str(folder / "verdicts.parquet")]).fetchall()
    accounts = json.loads((folder / "dataset.json").read_text())["mixture"]["web"]["left_out"]
    assert {why: {"documents": n, "tokens": size} for why, n, size in rows if why} == {
        why: size for why, size in accounts.items() if size["documents"]
    }
    assert not list(folder.glob("[lfn]*.bin"))


def test_the_stored_inputs_give_the_stored_training_plan_again(stored):
    before = outputs(stored, "finetunes")
    shutil.rmtree(stored.out)
    assert stored.build("assistant").failed == []
    assert before
    assert outputs(stored, "finetunes") == before
