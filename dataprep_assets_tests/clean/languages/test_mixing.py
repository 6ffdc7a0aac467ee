"""A mix by language from one corpus, and what is shown of each language."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from dataprep_assets import tables
from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.languages import FRENCH, GERMAN, keep, thresholds
from dataprep_assets_tests.support.project import jsonl

ENGLISH = [prose(n) for n in range(6)]


@pytest.fixture
def crawl(project):
    project.put("../configs/deu_Latn.yml", thresholds())
    project.write("a.jsonl", [GERMAN, *ENGLISH[:3], GERMAN[:130], FRENCH])
    project.write("b.jsonl", [*ENGLISH[3:], GERMAN[:140], GERMAN[:150]])
    keep(project, ["en", "de"])
    return project


def share(project, german="language = 'de'", english="language = 'en'", **dataset):
    sources = {"german": {"where": german}, "english": {"where": english}}
    project.configure((), {"sources": sources, **dataset}, groups=dict.fromkeys(sources, ["web"]))  # noqa: RUF024


def test_weights_mix_the_languages_of_one_corpus(crawl):
    share(crawl, keep={"documents": 3})
    sources = crawl.settings["datasets"]["pretrain"]["sources"]
    sources["german"]["weight"], sources["english"]["weight"] = 1, 2
    crawl.configure()
    built(crawl)
    assert sorted(text == GERMAN for text in texts_written(crawl)) == [False, False, True]
    filtered = {
        n: s["left_out"]["filtered"]["documents"] for n, s in crawl.info()["mixture"].items()
    }
    assert filtered == {"german": 3, "english": 0}


def test_a_document_belongs_to_the_first_source_that_takes_it(crawl, call):
    crawl.write("c.jsonl", [f"{ENGLISH[0]} More."])
    crawl.put("../eval.jsonl", jsonl([{"text": ENGLISH[1]}]))
    share(crawl, english="true", dedup="near", decontaminate="eval.jsonl")
    built(crawl)
    assert texts_written(crawl) == [GERMAN, ENGLISH[0], *ENGLISH[2:]]
    left_out = tables.documents(crawl.folder, "web", "pretrain")["left_out"].fillna("")
    assert list(left_out) == [
        *("", "", "contaminated", "", "filtered", "filtered"),
        *("", "", "", "filtered", "filtered", "near_duplicate"),
    ]
    traced = call("trace", "pretrain", "--document", "b.jsonl:4")[1]
    assert "(gopher_quality.min_words is 50 for deu_Latn)" in traced and "where" not in traced


def test_sources_that_share_a_corpus_hold_out_what_it_holds_out(crawl):
    crawl.configure(dataset={"validation": 0.5})
    built(crawl)
    alone = texts_written(crawl)
    share(crawl)
    built(crawl)
    assert texts_written(crawl) == alone


def test_a_shared_corpus_has_its_files_and_bad_records_once(crawl, call):
    crawl.put("c.jsonl", jsonl([{"text": prose(9)}]) + b"{\n")
    crawl.configure({"max_rejected": 0.5})
    share(crawl)
    assert "Left out: 1 bad record," in call("build")[1]
    assert "<b>3</b>input files" in card_of(crawl).read_text()


def test_each_source_of_a_shared_corpus_needs_a_where(crawl):
    share(crawl, english=None)
    with pytest.raises(SettingsError, match="or give each source a where"):
        crawl.graph()


def test_the_summary_and_the_ui_have_each_languages_funnel(crawl, call):
    messages = call("build")[1]
    assert re.search(
        r"de +deu_Latn.yml +4 +1 +25.0% +words < 50\n +other languages +1 +0", messages
    )
    assert re.search(r"de:\n.*\n +gopher_quality +words < 50 +3 +75.0%", messages)
    (mixture,) = (task for task in crawl.survey() if task.step.name == "pretrain/mixture")
    shown = mixture.step.metadata(mixture)
    assert [row["kept"] for row in shown["languages of web"].rows] == [6, 1, 0]
    assert [row["documents"] for row in shown["cleaning of web in de"].rows] == [
        "3 (75.0%)",
        "1 (25.0%)",
    ]


def test_without_a_language_the_funnel_says_that_the_rules_are_english(crawl, call):
    crawl.configure({"clean": {"recipe": "fineweb", "language": False}})
    assert "These rules are English" in call("build")[1]
    assert "These rules are English" in card_of(crawl).read_text()


def card_of(project):
    return shards.shard_paths(project.dataset)[0].with_name("report.html")


@pytest.mark.slow
def test_the_card_has_each_languages_funnel(crawl):
    built(crawl)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.goto(f"{card_of(crawl).as_uri()}#cleaning-web")
        assert re.search(r"de\s.*words < 50\s+4\s+1\s+25.0%", page.inner_text("table.languages"))
        page.get_by_text("The rules for de").click()
        shown = page.inner_text("details.language[open]")
        assert "spaCy's blank pipeline de" in shown and "min_sentences" not in shown
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
