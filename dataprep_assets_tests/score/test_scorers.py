"""Scorers that are functions, fastText files, or classifiers trained here."""

import math
import random
import shutil

import duckdb
import fasttext
import pytest

from dataprep_assets import tables
from dataprep_assets.errors import SettingsError
from dataprep_assets.score.training import words_of
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.fasttext_models import spam_classifier
from dataprep_assets_tests.support.project import jsonl, names

SPAM = "buy cheap pills now click here to win free money offer the best price".split()  # noqa: SIM905


def spam(seed):
    return " ".join(random.Random(seed).choices(SPAM, k=40))


def scores(project, name="quality"):
    return list(tables.documents(project.folder, "web")[name].fillna(-1))


def use(project, where="quality > 0.5", **scorer):
    project.configure((), {"where": where, "format": "documents"}, scorers={"quality": scorer})


def function(project, body):
    project.put("../rules.py", f"def score(document):\n    {body}\n".encode())
    use(project, python="rules.py:score")


def test_a_function_sees_the_cleaned_text_and_the_record_of_kept_documents(project):
    rows = [{"text": f"{prose(1)} Ask ann@example.net now.", "k": 2}, {"text": "Short.", "k": None}]
    project.put("a.jsonl", jsonl(rows))
    project.configure({"clean": {"gopher_quality": {"min_stop_words": 0}, "pii": True}})
    function(project, "return document.fields['k'] + document.text.count('ann@')")
    built(project)
    assert scores(project) == [2, -1]
    published = duckdb.sql(f"SELECT quality FROM '{project.out}/documents/web/*.parquet'")
    assert published.fetchall() == [(2,), (None,)]


def test_only_what_is_new_is_scored(project):
    project.write("a.jsonl", ["One.", "Another."])
    project.add_corpus("unused", ["Text."])
    project.configure(dataset={"format": "documents"})
    built(project)
    function(project, "return len(document.text)")
    dataset = ["pretrain/mixture", "pretrain/shards"]
    assert names(built(project).built) == [*dataset, "quality/scorer", "web/scores_quality a.jsonl"]
    project.configure(dataset={"where": "quality > 5"})
    assert names(built(project).built) == dataset
    assert texts_written(project) == ["Another."]
    project.write("b.jsonl", ["A third one."])
    assert [n for n in names(built(project).built) if "scor" in n] == ["web/scores_quality b.jsonl"]
    function(project, "return 10 - len(document.text)")
    built(project)
    assert scores(project) == [6, 2, -2]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("return None", "a.jsonl:1: rules.py:score returned None. Return a finite number"),
        ("return float('nan')", "returned nan"),
        ("return '3'", "returned '3'"),
        ("return 1 / 0", "ZeroDivisionError"),
        ("import random; return random.random()", "gave two results"),
    ],
)
def test_a_function_that_gives_no_number_fails(project, body, problem):
    project.write("a.jsonl", ["One."])
    function(project, body)
    assert problem in project.build().failed[0].reason


def test_a_scorer_says_that_it_hides_a_field(project, call):
    project.put("a.jsonl", jsonl([{"text": "One.", "quality": 0}]))
    function(project, "return 1")
    assert 'quality is the scorer, and not the records\' "quality"' in call("build")[1]
    project.configure(dataset={"fields": ["quality"]})
    with pytest.raises(SettingsError, match="is a scorer"):
        project.graph()


@pytest.mark.parametrize("kind", ["python", "model"])
def test_a_document_that_clean_repeated_drops_is_not_scored(project, kind):
    project.write("a.jsonl", [prose(1), f"{prose(1)}\nMore.", prose(2)])
    project.put("../model.bin", spam_classifier())
    project.configure({"clean": {"repeated": True}})
    function(project, "return 1")
    if kind == "model":
        use(project, "quality > 0", model="model.bin", label="hq")
    built(project)
    assert [score >= 0 for score in scores(project)] == [True, False, True]


def test_a_fasttext_file(project):
    project.write("a.jsonl", ["the river", "spam the"])
    project.put("../model.bin", spam_classifier())
    use(project, model="model.bin")
    assert "needs a label to score. Its labels are hq, cc" in project.build().failed[0].reason
    use(project, "quality > 0.4", model="model.bin", label="hq")
    built(project)
    assert scores(project) == pytest.approx([0.5, 1 / (1 + math.exp(8 / 3))], abs=1e-4)
    assert texts_written(project) == ["the river"]


@pytest.fixture
def trained(project):
    project.add_corpus("books", [prose(n) for n in range(60)])
    project.add_corpus("junk", [spam(n) for n in range(60)])
    project.write("a.jsonl", [prose(100), spam(100), prose(101), f"__label__good {spam(101)}"])
    use(project, good=["books"], bad=["junk"])
    return project


def scorer_task(project):
    return next(task for task in project.survey() if task.step.name == "quality/scorer")


def test_a_trained_classifier_keeps_what_is_like_the_good_corpus(trained, call):
    assert "48 good and 48 bad documents. The AUC on 24 others is 1.000" in call("build")[1]
    assert texts_written(trained) == [prose(100), prose(101)]
    shown = (task := scorer_task(trained)).step.metadata(task)
    assert {row["from"] for row in shown["highest scores"].rows} == {"good"}
    assert {row["from"] for row in shown["lowest scores"].rows} == {"bad"}
    # fastText's own code reads the model, and gives the same scores.
    model = fasttext.load_model(shown["path"].url)
    answers = (model.predict(words_of(text), k=2) for text in trained.texts["a.jsonl"])
    expected = [dict(zip(*answer, strict=True))["__label__good"] for answer in answers]
    assert scores(trained) == pytest.approx(expected, abs=1e-4)
    card = shards.shard_paths(trained.dataset)[0].with_name("report.html").read_text()
    assert "held-out AUC: 1" in card and "<td>quality on web" in card


@pytest.mark.slow
def test_training_is_reproducible_and_lasts_until_a_sampled_file_changes(trained):
    def model():
        return scorer_task(trained).cache.file("model").read()

    built(trained)
    first = model()
    shutil.rmtree(trained.out)
    built(trained)
    assert model() == first
    trained.put("../junk/b.jsonl", jsonl({"text": spam(n)} for n in range(200, 220)))
    assert names(built(trained).built) == ["junk/raw b.jsonl"]
    trained.put("../books/a.jsonl", jsonl({"text": prose(n)} for n in range(1, 50)))
    assert "web/scores_quality a.jsonl" in names(built(trained).built)
    assert model() != first


def test_another_setting_of_clean_repeated_trains_again(trained):
    trained.settings["corpora"]["junk"]["clean"] = {"repeated": True}
    trained.configure()
    built(trained)
    trained.settings["corpora"]["junk"]["clean"] = {"repeated": {"min_chars": 50}}
    trained.configure()
    assert "quality/scorer" in names(built(trained).built)


def test_scripts_without_spaces_are_told_apart(project):
    def text(characters, seed):
        return "".join(random.Random(seed).choices(characters, k=80))

    good, bad = "山川河流春夏秋冬风雨的了", "免费点击优惠中奖下载的了"
    project.add_corpus("books", [text(good, n) for n in range(40)])
    project.add_corpus("junk", [text(bad, n) for n in range(40)])
    project.write("a.jsonl", [text(bad, 99), text(good, 99)])
    use(project, good="books", bad="junk")
    built(project)
    assert texts_written(project) == [text(good, 99)]


def test_too_few_documents_are_refused(trained):
    trained.put("../books/a.jsonl", jsonl([{"text": "The same."}] * 50))
    assert "good has 1 distinct document" in trained.build().failed[0].reason


@pytest.mark.parametrize(
    ("scorers", "problem"),
    [
        ({"q": {"good": ["web"]}}, "give either good and bad"),
        ({"q": {"model": "a.bin", "python": "a.py:f"}}, "give either good and bad"),
        ({"q": {"python": "a.py:f", "label": "x"}}, "label does nothing beside python"),
        ({"q": {"good": ["web"], "bad": ["wob"]}}, 'there is no corpus "wob"'),
        ({"q": {"good": ["web"], "bad": ["web"]}}, "both good and bad"),
        ({"tokens": {"model": "a.bin"}}, "Choose another name"),
        ({"web": {"model": "a.bin"}}, "in both corpora and scorers"),
    ],
)
def test_wrong_settings(project, scorers, problem):
    project.configure(scorers=scorers)
    with pytest.raises(SettingsError, match=problem):
        project.graph()
