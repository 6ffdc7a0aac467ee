import json
import random
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataprep_assets.decontaminate.item_runs import EvaluationItem
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl, names
from dataprep_assets_tests.support.texts import documents

QUESTION = (
    "Does a ten-day course of Straße's café au lait lower blood pressure in adults over fifty?"
)


def found(items, texts):
    index = NgramIndex.of([EvaluationItem("e", n, "text", text) for n, text in enumerate(items)])
    return sorted(index.matches(texts))


phrases = st.lists(st.sampled_from(["a", "b", "ab"]), max_size=9)


@given(st.lists(phrases, max_size=4), st.lists(phrases, max_size=8))
def test_matches_are_those_of_a_plain_search(items, texts):
    items = [*items, ["c"] * 3]
    runs = {
        " ".join(item[at : at + 5])
        for item in items
        if len(item) >= 3
        for at in range(max(1, len(item) - 4))
    }
    expected = [
        n for n, text in enumerate(texts) if any(f" {r} " in f" {' '.join(text)} " for r in runs)
    ]
    index = NgramIndex.of([EvaluationItem("e", 1, "text", " ".join(item), 5, 3) for item in items])
    assert sorted(index.matches([", ".join(text).upper() for text in texts])) == expected
    assert index.too_short == sum(len(item) < 3 for item in items)


def test_case_punctuation_and_unicode_forms_do_not_hide_a_copy():
    copies = [
        QUESTION.upper(),
        re.sub(r"[^\w\s]", "", QUESTION),
        re.sub(r"\W+", " \u2014\n", QUESTION),
        unicodedata.normalize("NFD", QUESTION),
        QUESTION.replace("pressure", "pres\u00adsure").replace("course", "cour-se"),
        "x " * 524_270 + QUESTION + " y" * 600_000,
    ]
    others = [QUESTION.replace("lait", "laid"), "Does a ten-day course of", QUESTION[25:]]
    assert found([QUESTION], copies + others) == list(range(len(copies)))


def test_planted_questions_and_duplicates_are_all_found_and_nothing_else(project, real_data):
    lines = (real_data / "pubmedqa" / "pqal.jsonl").read_bytes().splitlines()
    questions, rng = [json.loads(line)["QUESTION"] for line in lines], random.Random(0)
    clean = documents(600)
    planted = {f"{rng.choice(clean)} {questions[n]} More.": n for n in rng.sample(range(1000), 200)}
    project.write("a.jsonl", clean[:400] + list(planted)[:100])
    project.write("b.jsonl", list(planted)[100:] + clean[300:] + clean[:1])
    evaluations = {"files": str(real_data / "pubmedqa" / "pqal.jsonl"), "text": "QUESTION"}
    project.configure(
        dataset={"decontaminate": evaluations, "dedup": "exact", "format": "documents"}
    )
    report = project.build()
    short = {n for n, text in enumerate(questions) if len(re.findall(r"[^\W_]+", text)) < 8}
    kept = [text for text, n in planted.items() if n in short]
    assert sorted(r["text"] for r in shards.records(project.dataset)) == sorted(clean + kept)
    listed = (project.dataset / project.info()["build"] / "contaminated.jsonl").read_bytes()
    leaks = list(map(json.loads, listed.splitlines()))
    assert len(leaks) == 200 - len(kept) > 150
    for leak in leaks:
        assert planted[project.texts[leak["file"]][leak["line"] - 1]] == leak["item"]["line"] - 1
    left_out = project.info()["mixture"]["web"]["left_out"]
    assert (left_out["contaminated"]["documents"], left_out["duplicate"]["documents"]) == (
        len(leaks),
        101,
    )
    assert not [text for done in report.finished for text in done.step.warnings(done)]


@pytest.fixture
def searched(project):
    project.fill()
    project.write("c.jsonl", [f"Quiz. {QUESTION}", "Other text."])
    project.put("../evals/e.jsonl", jsonl([{"q": QUESTION, "choices": ["yes", "no"]}]))
    project.configure(dataset={"decontaminate": {"files": "evals", "text": ["q", "choices"]}})
    return project


def test_the_search_is_cached_by_file_and_follows_the_evaluations(searched):
    searched.build()
    searched.texts["c.jsonl"].pop(0)
    assert searched.published() == searched.expected()
    collect(searched.graph(), 1, dry_run=False)
    searched.write("b.jsonl", documents(20, 9))
    assert [name for name in names(searched.build().built) if "leaks" in name] == [
        "web/leaks_pretrain b.jsonl"
    ]
    searched.put("../evals/e.jsonl", jsonl([{"q": "Other " * 9, "choices": ["yes"]}]))
    assert not [name for name in names(searched.build().built) if "web/tokens" in name]
    searched.texts["c.jsonl"].insert(0, f"Quiz. {QUESTION}")
    assert searched.published() == searched.expected()


def test_files_of_one_name_are_told_apart_and_one_that_we_cannot_read_is_an_error(searched):
    searched.put("../more/e.jsonl", jsonl([{"text": "word " * 9}]))
    sets = [{"files": "evals", "text": "q"}, "more"]
    searched.configure(dataset={"decontaminate": sets})
    searched.build()
    listed = searched.dataset / searched.info()["build"] / "contaminated.jsonl"
    assert json.loads(listed.read_text())["item"]["file"] == "evals/e.jsonl"
    assert collect(searched.graph(), None, dry_run=True).garbage == []
    searched.put("../more/quiz.csv", b"question\n")
    assert "quiz.csv is among the evaluation files" in searched.build().failed[0].reason


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'{"q": "a", "choices": "b"}\nbroken', "e.jsonl: line 2: invalid JSON"),
        (b'{"question": "a"}', 'line 1: no "q" or "choices" field (found: question)'),
        (b'{"q": "a"}', 'has any text in "choices"'),
        (b'{"q": "a", "choices": [1]}', '"choices" holds a number'),
        (b'{"q": "a", "choices": "b"}', "fewer words than min_words"),
        (b"", "no record has any text"),
        (None, "matches no file"),
    ],
)
def test_nothing_is_published_with_evaluations_that_cannot_be_read(searched, content, reason):
    file = searched.put("../evals/e.jsonl", content or b"")
    if content is None:
        file.unlink()
    (failure,) = searched.build().failed
    assert (reason in failure.reason, searched.published()) == (True, None), failure.reason


def test_datasets_with_the_same_evaluations_share_one_search(searched):
    searched.build()
    searches = set(searched.out.glob("cache/leaks/*.leaks"))
    settings = searched.settings["datasets"]["pretrain"] | {"seed": 7}
    searched.add_dataset("other", **settings)
    assert searched.build().failed == []
    assert len(searches) == len(searched.texts)
    assert set(searched.out.glob("cache/leaks/*.leaks")) == searches
