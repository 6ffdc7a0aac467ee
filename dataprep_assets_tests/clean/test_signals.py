"""A cleaned corpus from its settings to its shards."""

import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import tables
from dataprep_assets.clean import extra
from dataprep_assets.clean.kernels import c4
from dataprep_assets.clean.sample_check import check_kernels
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.engine.model.step import RunContext
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.project.load import load_project
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose, texts_written, written
from dataprep_assets_tests.support.fasttext_models import spam_classifier
from dataprep_assets_tests.support.hub import serving
from dataprep_assets_tests.support.language_model import FINEWEB
from dataprep_assets_tests.support.project import jsonl, names

GOOD, SHORT = prose(1), prose(2, 4)
FRENCH = "Le vieux marin a traversé la rivière avec sa lanterne avant que l'hiver arrive en ville."
DIRTY = (
    f"Home\n{prose(3)}[1]\nEnable JavaScript to go on.\nWrite to ann@example.net about the bridge."
)
CLEANED = f"{prose(3)}\nWrite to email@example.com about the bridge."
LENIENT = FINEWEB | {"gopher_repetition": False}


@pytest.fixture
def crawl(project):
    project.write("a.jsonl", [GOOD, FRENCH, "", DIRTY])
    project.write("b.jsonl", [SHORT])
    project.configure(corpus={"clean": LENIENT}, dataset={"format": "documents"})
    return project


def failure(project):
    return project.build().failed[0].reason


def test_shards_hold_the_tokens_of_the_cleaned_text(crawl):
    crawl.configure(dataset={"format": "json"})
    built(crawl)
    assert crawl.published() == shards.cut(map(crawl.ids, [GOOD, CLEANED]), 32)
    lost = crawl.info()["mixture"]["web"]["left_out"]["filtered"]
    assert lost == {"documents": 2, "tokens": len(crawl.ids(FRENCH) + crawl.ids(SHORT))}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"gopher_quality": {"min_words": 40}, "c4": {"min_sentences": 4}}, [GOOD, CLEANED, SHORT]),
        ({"gopher_quality": {"min_words": 111}}, [CLEANED]),
        ({"fineweb_quality": {"short_line_length": 50, "max_short_line_ratio": 0.4}}, [GOOD]),
        ({"gopher_quality": False, "c4": {"min_sentences": False}}, [GOOD, CLEANED, SHORT]),
    ],
)
def test_a_changed_threshold_reads_no_text(crawl, change, expected):
    built(crawl)
    crawl.configure(corpus={"clean": LENIENT | change})
    assert names(built(crawl).built) == ["pretrain/mixture", "pretrain/shards"]
    assert texts_written(crawl) == expected


def test_status_names_the_threshold_that_changed(crawl):
    built(crawl)
    crawl.configure(corpus={"clean": LENIENT | {"gopher_quality": {"min_words": 20}}})
    (mixture,) = (task for task in crawl.survey() if task.step.name == "pretrain/mixture")
    assert "gopher_quality.min_words changed from 50 to 20" in mixture.reason


def test_filters_that_change_no_text_keep_the_tokens(crawl):
    crawl.configure(corpus={"clean": False})
    built(crawl)
    crawl.configure(corpus={"clean": {"gopher_quality": True}})
    assert not [name for name in names(built(crawl).built) if "tokens" in name]


@pytest.mark.slow
def test_a_new_file_measures_only_itself(crawl):
    built(crawl)
    crawl.write("c.jsonl", [prose(4)])
    assert [n for n in names(built(crawl).built) if "signals" in n] == ["web/signals c.jsonl"]


def test_decontamination_sees_the_cleaned_text(crawl):
    crawl.put("../eval.jsonl", jsonl([{"text": " ".join(CLEANED.split()[-14:])}]))
    crawl.configure(dataset={"decontaminate": "eval.jsonl"})
    built(crawl)
    assert texts_written(crawl) == [GOOD]


def test_exact_dedup_sees_the_cleaned_text(crawl):
    crawl.write("c.jsonl", [f"Menu\n{GOOD}"])
    crawl.configure(dataset={"dedup": "exact"})
    built(crawl)
    assert texts_written(crawl) == [GOOD, CLEANED]


@pytest.mark.slow
def test_estimates_count_what_cleaning_keeps_before_and_after_a_build(crawl, call):
    expected = len(crawl.ids(GOOD) + crawl.ids(CLEANED))
    assert call("estimate")[2]["web"]["tokens"] == expected
    built(crawl)
    assert call("estimate")[2]["web"]["tokens"] == expected


@pytest.mark.slow
def test_entropies_are_of_the_cleaned_documents_that_stay(crawl):
    crawl.configure(entropies={"web": {"dim": 32, "steps": 2}})
    built(crawl, "web/entropies")
    files = (crawl.out / "entropies").rglob("*.arrow")
    found = [text for f in files for text in pa.ipc.open_file(f).read_all()["text"].to_pylist()]
    assert found == [GOOD, CLEANED]


def test_the_table_has_signals_and_verdicts(crawl):
    built(crawl)
    table = tables.documents(crawl.folder, "web", "pretrain").fillna(
        {"reason": "", "dropped_by": ""}
    )
    assert list(table["dropped_by"]) == ["", "language", "", "gopher_quality"]
    assert list(table["reason"]) == ["", "language", "", "gopher_short_doc"]
    assert list(table["left_out"].fillna("")) == ["", "filtered", "", "filtered"]
    assert list(table["language"]) == ["en", "fr", "en", "en"]
    assert list(table["characters"]) == list(map(len, [GOOD, FRENCH, DIRTY, SHORT]))
    assert list(table["replaced_emails"]) == [0, 0, 1, 0]
    assert (table["words"][0], table["sentences"][0]) == (110, 10)


@pytest.mark.slow
def test_where_takes_signals_beside_fields(project):
    records = [{"text": prose(n, n), "score": n % 2, "words": 0} for n in range(1, 7)]
    project.put("a.jsonl", jsonl(records))
    where = "words >= 33 AND score = 1 AND mean_word_length > 3.0"
    project.configure(
        corpus={"clean": {"gopher_quality": {"min_words": 1}}},
        dataset={"format": "documents", "where": where},
    )
    messages = project.run("build").stderr
    assert [row["line"] for row in written(project)] == [3, 5]
    assert "in where, words is a signal of web" in messages


def test_where_on_a_signal_that_is_not_measured_lists_those_that_are(crawl):
    crawl.configure(dataset={"where": "classifier_score > 0.5"})
    assert "The signals are: alpha_word_ratio," in failure(crawl)


def test_dropping_everything_names_the_rules(crawl):
    crawl.configure(corpus={"clean": {"gopher_quality": {"min_words": 500}}})
    assert "4 by gopher_quality: gopher_short_doc (gopher_quality.min_words is 500)" in failure(
        crawl
    )


def test_an_unknown_language_is_refused(crawl):
    crawl.configure(corpus={"clean": {"language": FINEWEB["language"] | {"keep": "english"}}})
    assert 'has no label "english". Its labels are en,' in failure(crawl)


@pytest.fixture
def classified(project):
    project.write("a.jsonl", ["the river", "the\nspam", "the the the the the spam a a a"])
    project.put("../quality.bin", spam_classifier())
    classifier = {"model": "quality.bin", "min_score": 0.2}
    project.configure(corpus={"clean": {"classifier": classifier}}, dataset={"format": "documents"})
    return project


def test_a_classifier_keeps_scores_from_its_threshold_up(classified):
    built(classified)
    scores = tables.documents(classified.folder, "web")["classifier_score"]
    assert list(scores) == pytest.approx(
        [1 / (1 + 2.718282 ** (8 * s)) for s in (0, 1 / 3, 0.1)], abs=1e-4
    )
    assert [row["line"] for row in written(classified)] == [1, 3]


def test_a_models_bytes_are_in_the_key(classified):
    built(classified)
    classified.put("../quality.bin", spam_classifier())
    assert names(built(classified).built) == []
    classified.put("../quality.bin", spam_classifier().replace(b"spam", b"eggs"))
    assert "web/signals a.jsonl" in names(built(classified).built)
    assert len(written(classified)) == 3


def test_a_missing_model_fails_its_corpus_until_it_is_there(classified):
    (classified.folder / "quality.bin").rename(classified.folder / "other.bin")
    assert "corpora.web.clean.classifier.model: " in failure(classified)
    (classified.folder / "other.bin").rename(classified.folder / "quality.bin")
    built(classified)


@pytest.mark.slow
def test_a_model_from_the_hub(classified, tmp_path):
    (repository := tmp_path / "hub" / "owner" / "quality").mkdir(parents=True)
    (repository / "model.bin").write_bytes(spam_classifier() + os.urandom(8))
    classifier = {"model": "hf://owner/quality/model.bin", "min_score": 0.2}
    classified.configure(corpus={"clean": {"classifier": classifier}})
    with serving(tmp_path / "hub") as server:
        classified.run("build", env=os.environ | {"HF_ENDPOINT": server.url})
    assert len(written(classified)) == 2
    assert len(server.sent) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", b"\xef\xbb\xbf# mine\r\n\r\n  Example.NET \r\n"),
        ("list.txt", "example.net\n".encode("utf-16")),
        ("list.txt.gz", gzip.compress(b"example.net")),
    ],
)
def test_a_list_of_domains_as_users_save_it(project, name, content):
    urls = ["https://www.example.net/a", "https://example.org", None]
    table = pa.table({"text": ["a", "b", "c"], "metadata": [{"url": url} for url in urls]})
    pq.write_table(table, project.raw / "a.parquet")
    project.put(f"../{name}", content)
    project.configure(
        corpus={"clean": {"urls": {"domains": name}}}, dataset={"format": "documents"}
    )
    built(project)
    assert texts_written(project) == ["b", "c"]


@pytest.mark.parametrize(
    ("record", "entry", "problem"),
    [
        ({"link": "https://example.net"}, "example.net", 'no record has a URL in "url" or'),
        ({"url": "https://example.net"}, "https://example.net/", "list.txt:1: expected one domain"),
    ],
)
def test_a_list_that_could_never_match_is_refused(project, record, entry, problem):
    project.put("a.jsonl", jsonl([{"text": "a", **record}]))
    project.put("../list.txt", entry.encode())
    project.configure(corpus={"clean": {"urls": {"domains": "list.txt"}}})
    assert problem in failure(project)


@pytest.mark.parametrize(
    ("clean", "problem"),
    [
        (True, "name a recipe or some steps"),
        ({"recipe": "finweb"}, "clean.recipe"),
        ({"gopher_quality": {"min_word": 5}}, "min_words"),
        ({"c4": {"min_sentences": -1}}, "clean.c4.min_sentences"),
        ({"language": {"min_score": 65}}, "clean.language.min_score"),
        ({"language": "en"}, "language: expected true, false or its settings"),
        ({"language": {"min_score": False}}, "every language stays"),
        ({"urls": True}, "no list is built in"),
        ({"python": "rules.py"}, "expected a file and a function"),
    ],
)
def test_wrong_settings(project, clean, problem):
    project.configure(corpus={"clean": clean})
    with pytest.raises(SettingsError, match=problem):
        load_project(project.folder)


def test_without_the_extra_the_error_gives_the_command(crawl, call, monkeypatch):
    monkeypatch.setattr(extra, "_PACKAGES", ["not-installed"])
    status, messages, _ = call("build")
    assert status == 2
    assert "pip install '.[clean]'" in messages


def test_without_the_extra_the_example_has_no_cleaned_corpus(project, call, monkeypatch):
    monkeypatch.setattr(extra, "_PACKAGES", ["not-installed"])
    assert "pip install '.[clean]'" in call("init", "example", "--example")[1]
    settings = load_project(project.folder / "example").settings
    assert [*settings.corpora, *settings.datasets] == ["help", "code", "pretrain"]
    assert settings.corpora["code"].clean is None


@pytest.mark.slow
def test_a_project_without_word_rules_imports_none_of_the_extra(project, tmp_path):
    for name in ("numba", "spacy", "tldextract", "ahocorasick"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    project.fill()
    project.add_corpus("mail", [DIRTY])
    project.settings["corpora"]["mail"]["clean"] = {"pii": True}
    project.add_dataset("other", sources=["mail"], dedup="exact")
    assert project.json("build", env=os.environ | {"PYTHONPATH": str(tmp_path)})["failed"] == []


def test_kernels_that_differ_from_the_reference_stop_the_build(crawl, monkeypatch):
    usual = c4.citation_spans
    monkeypatch.setattr(c4, "citation_spans", lambda text: [] if "[edit]" in text else usual(text))
    crawl.write("a.jsonl", [GOOD, f"{GOOD}[edit] And more."])
    task, clean = crawl.survey()[0], load_project(crawl.folder).settings.corpora["web"].clean
    # The tasks run in this process, where the rule is patched.
    monkeypatch.setattr(pool := ProcessPool(1), "_run", lambda call, advance: call())
    with pool, pytest.raises(DataprepError, match=r"differ from spaCy's on a\.jsonl, line 2, in"):
        check_kernels(task, RunContext(pool, None, None), TextRule(), clean)


@pytest.mark.parametrize("kind", ["signals", "minhash", "bands"])
@pytest.mark.slow
def test_a_damaged_cache_file_is_made_again(crawl, kind):
    crawl.write("c.jsonl", [GOOD + " More."])
    crawl.configure(dataset={"dedup": "near"})
    built(crawl)
    for file in (crawl.out / "cache" / kind).iterdir():
        if file.suffix != ".json":
            file.write_bytes(file.read_bytes()[::-1])
    crawl.configure(dataset={"seed": 1})
    if kind == "minhash":
        crawl.write("d.jsonl", [SHORT, SHORT])
    built(crawl)
    assert texts_written(crawl) == [GOOD, CLEANED]


@pytest.fixture
def taken(project):
    """The lines that pretrain took of 20, whose texts PII replacement would change."""
    texts = [f"Write to ann{n}@example.net about {n}." for n in range(20)]
    project.put("sub/a.jsonl", jsonl({"text": text, "summary": text[::-1]} for text in texts))
    project.configure(dataset={"format": "documents", "keep": {"documents": 15}})
    built(project)
    return {row["line"] for row in written(project)}


@pytest.mark.parametrize("other", [{"files": "raw"}, {"files": "raw/sub"}, {"text": "summary"}])
def test_after_knows_documents_that_were_cleaned_another_way(project, taken, other):
    project.settings["corpora"]["other"] = {"files": "raw", "clean": {"pii": True}} | other
    later = project.add_dataset("later", sources=["other"], after="pretrain", format="documents")
    built(project, "later")
    unseen = set(range(1, 21)) - (set() if "text" in other else taken)
    assert {row["line"] for row in written(project, later)} == unseen


def test_after_refuses_a_build_that_was_cleaned_another_way(project, taken):
    after = f"pretrain/{project.info()['build']}"
    project.settings["corpora"]["web"]["clean"] = {"pii": True}
    project.add_dataset("later", after=after, format="documents")
    assert "cleaned web/sub/a.jsonl another way" in project.build("later").failed[0].reason


def test_a_field_that_holds_the_uncleaned_text_is_not_carried(project, call):
    corpus = {"text": "doc.body", "clean": {"pii": True}}
    project.configure(corpus=corpus, dataset={"format": "documents", "fields": ["doc"]})
    assert '"doc" would be carried as it was before cleaning' in call("status")[1]


def test_the_summary_says_what_rewriting_removed(crawl, call):
    crawl.write("a.jsonl", [DIRTY])
    crawl.delete("b.jsonl")
    expected = f"left {len(CLEANED)} of {len(DIRTY)} characters"
    assert expected in call("build")[1]


def test_trace_explains_a_dataset_of_documents(crawl, call):
    built(crawl)
    assert "gopher_short_doc" in call("trace", "pretrain", "--document", "b.jsonl:1")[1]
    assert "is in this build" in call("trace", "pretrain", "--document", "a.jsonl:1")[1]


@pytest.mark.parametrize(
    ("content", "is_empty"),
    [(b"", True), (b"\xef\xbb\xbf\r\n", True), (b"bet", False), (b"uk\n", False)],
)
def test_only_a_list_without_entries_is_called_empty(project, call, content, is_empty):
    project.put("a.jsonl", jsonl([{"text": GOOD, "url": "https://example.net"}]))
    project.put("../words.txt", content)
    project.configure(corpus={"clean": {"urls": {"words": "words.txt"}}})
    status, messages, _ = call("build")
    assert (status, "words.txt is empty" in messages) == (0, is_empty)


def test_every_listed_host_is_blocked(project):
    hosts = [
        "1.2.3.4",
        "BAD.com",
        "spam.example",
        "xn--mller-kva.de",
        "example.org/gone",
        "fass.de",
    ]
    hosts += ["xn--fa-hia.de", "köln.de"]
    project.put("a.jsonl", jsonl({"text": host, "url": f"http://{host}"} for host in hosts))
    project.put(
        "../domains.txt",
        "1.2.3.4\nbad.com\nspam.example\nMüller.de\nfaß.de\nxn--kln-sna.de".encode(),
    )
    project.put("../urls.txt", b"example.org/gone")
    lists = {"domains": "domains.txt", "urls": "urls.txt"}
    project.configure(corpus={"clean": {"urls": lists}}, dataset={"format": "documents"})
    built(project)
    assert texts_written(project) == ["fass.de"]


def test_hosts_below_a_listed_one_are_blocked(project):
    kept = ["blog.test", "notspam.blog.test", "wild.test", "spam.blog.test.site.org", "9.1.2.3"]
    dropped = ["www.spam.blog.test", "a.b.spam.blog.test:8080", "SPAM.blog.test.", "a.wild.test"]
    dropped += ["dot.test", "www.dot.test", "x.shop.example.co.uk", "u@www.müller.test"]
    records = ({"text": host, "url": f"https://{host}/a"} for host in kept + dropped)
    project.put("a.jsonl", jsonl(records))
    listed = "spam.blog.test\n*.wild.test\n.dot.test\nshop.example.co.uk.\n*.Müller.test\n1.2.3"
    project.put("../domains.txt", listed.encode())
    lists = {"urls": {"domains": "domains.txt"}}
    project.configure(corpus={"clean": lists}, dataset={"format": "documents"})
    built(project)
    assert texts_written(project) == kept


def test_the_original_text_cannot_be_carried_past_pii_replacement(crawl):
    crawl.configure(dataset={"fields": [{"body": "text"}]})
    with pytest.raises(SettingsError, match="as it was before cleaning"):
        crawl.graph()
