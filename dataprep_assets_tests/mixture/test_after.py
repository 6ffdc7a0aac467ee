import json

import numpy as np
import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.errors import SettingsError
from dataprep_assets.mixture.rules.after import TextSet
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.crawls import Crawl, page
from dataprep_assets_tests.support.project import names
from dataprep_assets_tests.support.texts import documents


def texts(folder):
    return {record["text"] for record in shards.records(folder)}


@pytest.fixture
def phases(project):
    project.fill("ab", count=50)
    project.configure(dataset={"format": "documents", "keep": {"documents": 30}})
    project.anneal = project.add_dataset("anneal", format="documents", after="pretrain")
    return project


def test_the_second_phase_gets_all_that_the_first_neither_took_nor_held_out(phases):
    phases.configure(dataset={"validation": 0.2})
    assert phases.build("anneal", "pretrain").failed == []
    used = texts(phases.dataset) | texts(phases.dataset / "validation")
    assert texts(phases.anneal) == set(phases.all_texts()) - used
    (info,) = phases.anneal.glob("*/dataset.json")
    assert f'"used": {{\n          "documents": {len(used)},' in info.read_text()


def test_copies_in_another_corpus_are_used_too(phases, call):
    fresh = documents(5, 9)
    phases.add_corpus("edu", [*phases.all_texts(), *phases.all_texts(), *fresh])
    phases.configure(dataset={"keep": None})
    phases.add_dataset("anneal", sources=["edu"], after="pretrain", format="megatron")
    assert phases.build().failed == []
    assert sorted(shards.megatron_documents(phases.anneal)) == sorted(map(phases.ids, fresh))
    said = call("trace", "anneal", "--document", "a.jsonl:1")[1]
    assert "Taken or held out by pretrain (used)." in said


def test_a_third_phase_gets_nothing_of_the_first_two(phases):
    phases.settings["datasets"] = {"last": {}} | phases.settings["datasets"]
    phases.add_dataset("anneal", format="documents", after="pretrain", keep={"documents": 30})
    last = phases.add_dataset("last", format="documents", after="anneal")
    assert phases.build().failed == []
    assert texts(last) == set(phases.all_texts()) - texts(phases.dataset) - texts(phases.anneal)
    assert len(texts(last)) == 40


def test_a_top_level_validation_gives_both_phases_the_same_unseen_set(phases, call):
    phases.configure(validation="20%")
    assert phases.build().failed == []
    held_out = texts(phases.dataset / "validation")
    assert texts(phases.anneal / "validation") == held_out
    assert not held_out & (texts(phases.dataset) | texts(phases.anneal))
    assert "holds out" not in call("status")[1]


def test_a_larger_second_validation_set_has_nothing_that_the_first_phase_trained_on(phases):
    phases.add_dataset("anneal", format="documents", after="pretrain", validation=0.5)
    phases.build()
    assert not texts(phases.anneal / "validation") & texts(phases.dataset)


def test_a_dataset_overrides_the_top_level_validation(phases):
    phases.configure(dataset={"validation": 0}, validation=0.2)
    phases.build()
    assert not (phases.dataset / "validation").exists()
    assert (phases.anneal / "validation/manifest.jsonl").exists()


def test_a_change_to_the_first_phase_builds_the_second_again(phases):
    phases.build()
    phases.configure(dataset={"seed": 4})
    assert "anneal/shards" in names(phases.build().built)
    assert texts(phases.anneal) == set(phases.all_texts()) - texts(phases.dataset)


def test_a_first_phase_that_takes_everything_is_named(phases):
    phases.configure(dataset={"keep": None})
    (failed,) = phases.build().failed
    assert "no document is left after pretrain, with 100 taken" in failed.reason


def test_after_a_build_goes_by_that_build_when_the_dataset_has_moved_on(phases, call):
    phases.configure(dataset={"validation": 0.2})
    phases.build()
    build, seen = (
        phases.info()["build"],
        texts(phases.dataset) | texts(phases.dataset / "validation"),
    )
    call("pin", "pretrain")
    phases.fill("abcd", count=60)
    phases.build()
    assert f"set after: pretrain/{build}" in call("status")[1]
    collect(phases.graph(), keep=1, dry_run=False)
    phases.add_dataset("anneal", format="documents", after=f"pretrain/{build}")
    assert phases.build().failed == []
    assert texts(phases.anneal) == set(phases.all_texts()) - seen


def test_after_a_build_that_is_not_there_fails_by_name(phases):
    phases.add_dataset("anneal", after=f"pretrain/{'0' * 16}")
    (failed,) = phases.build().failed
    assert f"there is no build pretrain/{'0' * 16}" in failed.reason


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ("anneal", "this is a cycle: (pretrain after anneal after|anneal after pretrain after)"),
        ("pretrain", "this is a cycle: pretrain after pretrain"),
        ("aneal", 'there is no dataset "aneal".*anneal'),
        ("web", 'there is no dataset "web"'),
        ("anneal/latest", '"latest" is no build'),
    ],
)
def test_a_wrong_after_is_a_settings_error(phases, after, message):
    phases.configure(dataset={"after": after})
    with pytest.raises(SettingsError, match=message):
        phases.graph()


def test_training_on_anothers_validation_set_gets_one_warning(phases, call):
    phases.configure(dataset={"validation": 0.2})
    phases.add_dataset("anneal", validation=0.1)
    for command in (["build"], ["status"], ["status", "anneal"], ["status", "pretrain"]):
        said = call(*command)[1]
        assert said.count("anneal trains on documents of web that pretrain holds out") == 1
        assert "validation: 0.2 at the top" in said


@pytest.mark.parametrize("order", [("pretrain", "anneal"), ("anneal", "pretrain")])
def test_copies_of_held_out_texts_in_another_corpus_are_counted(phases, call, order):
    phases.configure(dataset={"validation": 0.2})
    phases.add_corpus("edu", phases.texts["a.jsonl"])
    phases.add_corpus("books", documents(50, 7))
    phases.add_dataset("anneal", sources=["edu"])
    phases.add_dataset("other", sources=["books"])
    for name in (*order, "other"):
        phases.build(name)
    collect(phases.graph(), keep=1, dry_run=False)
    count = len(texts(phases.dataset / "validation") & set(phases.texts["a.jsonl"]))
    said = call("status")[1]
    assert f"anneal trains on {count} documents with the same text" in said
    assert "other trains" not in said


def test_hashes_that_share_their_first_word_are_told_apart():
    class Given:
        def hashes(self):
            yield np.array([[5, 1], [9, 9], [5, 3], [5, 2], [9, 9]], np.uint64)

    asked = np.array([[5, 2], [5, 4], [5, 3], [9, 8], [9, 9], [10, 9], [0, 0]], np.uint64)
    assert np.flatnonzero(TextSet([Given()]).holds(asked)).tolist() == [0, 2, 4]


def build_of(folder):
    return f"{folder.name}/{shards.shard_paths(folder)[0].parent.name}"


def test_after_a_later_phases_build_asks_for_the_builds_before_it(phases):
    phases.add_dataset("anneal", format="documents", after="pretrain", keep={"documents": 30})
    phases.build()
    first, second = build_of(phases.dataset), build_of(phases.anneal)
    seen = texts(phases.dataset) | texts(phases.anneal)
    phases.configure(dataset={"seed": 4})
    phases.add_dataset("last", format="documents", after=second)
    (failed,) = phases.build().failed
    assert f"after: [{second}, pretrain/BUILD]" in failed.reason
    last = phases.add_dataset("last", format="documents", after=[second, first])
    assert phases.build().failed == []
    assert texts(last) == set(phases.all_texts()) - seen


def test_a_dataset_goes_on_after_its_own_build_which_gc_then_keeps(phases):
    phases.build("pretrain")
    first, seen = build_of(phases.dataset), texts(phases.dataset)
    for files in ("ab", "abc"):
        phases.fill(files, count=50)
        phases.configure(dataset={"after": first, "keep": None})
        assert phases.build("pretrain").failed == []
        assert texts(phases.dataset) == set(phases.all_texts()) - seen
        collect(phases.graph(), keep=1, dry_run=False)


def test_the_build_of_a_removed_dataset_stays_while_after_names_it(phases, call):
    phases.build("pretrain")
    first, seen = build_of(phases.dataset), texts(phases.dataset)
    phases.settings["datasets"] = {
        "anneal": {"sources": ["web"], "format": "documents", "after": first}
    }
    phases.put("../dataprep.yaml", json.dumps(phases.settings).encode())
    assert call("gc", "--removed", "pretrain")[0] == 2
    assert phases.build().failed == []
    assert texts(phases.anneal) == set(phases.all_texts()) - seen


def test_after_an_old_build_does_not_hide_an_overlap_with_todays(phases, call):
    phases.configure(dataset={"validation": 0.2})
    phases.build("pretrain")
    phases.add_dataset("anneal", format="documents", after=build_of(phases.dataset))
    assert "holds out" not in call("build")[1]
    phases.fill("abc", count=50)
    assert "anneal trains on documents of web that pretrain holds out" in call("build")[1]


def test_many_datasets_with_differing_validation_get_one_note(phases, call):
    for number in range(1, 13):
        phases.add_dataset(f"d{number}", validation=number / 100)
    assert call("status")[1].count("holds out") == 1


def test_a_builds_pages_stay_used_when_the_extractor_changes(project):
    crawl = Crawl()
    for number in range(6):
        crawl.response(f"https://site.test/{number}", page(f"Page {number} has 2<sup>32</sup>."))
    project.put("a.warc.gz", crawl.data)
    project.configure({"read_as": "warc"}, {"format": "documents", "keep": {"documents": 2}})
    assert project.build().failed == []
    (build,) = project.dataset.glob("?" * 16)
    used = {record["id"] for record in shards.records(project.dataset)}
    project.configure({"extractor": "resiliparse"})
    anneal = project.add_dataset("anneal", format="documents", after=f"pretrain/{build.name}")
    assert project.build("anneal").failed == []
    later = {record["id"] for record in shards.records(anneal)}
    assert (len(used), len(later), used & later) == (2, 4, set())
    others = Crawl()
    for number in range(6):
        others.response(f"https://other.test/{number}", page(f"Another page, number {number}."))
    project.put("a.warc.gz", others.data)
    assert project.build("anneal").failed == []
    assert len(shards.records(anneal)) == 6
