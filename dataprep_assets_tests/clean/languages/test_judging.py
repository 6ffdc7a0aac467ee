"""Each document is judged by the rules of its own language."""

import pytest

from dataprep_assets import tables
from dataprep_assets.clean.languages import splitters
from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.fasttext_models import WORDS, model_bytes
from dataprep_assets_tests.support.languages import (
    CHINESE,
    FRENCH,
    GERMAN,
    GOLDEN,
    keep,
    thresholds,
)
from dataprep_assets_tests.support.project import names

ENGLISH = prose(1)
LINES = "\nJavaScript\nvar menu = {open: true};"


@pytest.fixture
def crawl(project):
    project.put("../configs/deu_Latn.yml", thresholds())
    project.put("../configs/cmn_Hani.yml", thresholds(["的", "和", "在"]))
    project.write("a.jsonl", [GERMAN, ENGLISH, FRENCH, CHINESE, GERMAN[:130], prose(2, 3)])
    keep(project, ["en", "de", "zh"])
    return project


def reasons(project):
    built(project, "web")
    return list(tables.documents(project.folder, "web")["reason"].fillna(""))


@pytest.mark.parametrize("language", dict.fromkeys(row["language"] for row in GOLDEN))
def test_reasons_are_those_of_fineweb_2s_filters(project, real_data, language):
    rows = [row for row in GOLDEN if row["language"] == language]
    project.write("a.jsonl", [row["text"] for row in rows])
    settings = {"assume": language[:3], "thresholds": str(real_data / "fineweb-2" / "configs")}
    project.configure({"clean": {"recipe": "fineweb", "language": settings}})
    assert reasons(project) == [row["reason"] for row in rows]


def test_each_kept_language_has_its_own_words(crawl):
    assert reasons(crawl) == ["", "", "language", "", "gopher_short_doc", "gopher_short_doc"]
    table = tables.documents(crawl.folder, "web")
    assert list(table["language"]) == ["de", "en", "fr", "zh", "de", "en"]
    assert list(table["sentences"].isna()) == [True, False, True, True, True, False]


def test_signals_do_not_depend_on_the_neighbours_languages(crawl):
    texts = [f"{GERMAN}\nKurz\nEine Zeile, die wirklich nicht kurz ist.", ENGLISH, f"{CHINESE}\n好"]
    for number, text in enumerate(texts):
        crawl.write(f"b{number}.jsonl", [text])
    crawl.write("a.jsonl", [*texts, *texts])
    built(crawl, "web")
    table = tables.documents(crawl.folder, "web").drop(columns=["file", "line"]).map(str)
    assert table.values.tolist() == table.values.tolist()[-3:] * 3


def test_c4_changes_only_english(crawl):
    crawl.write("a.jsonl", [GERMAN + LINES, f"{ENGLISH}\nEnable JavaScript to go on."])
    built(crawl)
    assert texts_written(crawl) == [GERMAN + LINES, ENGLISH]


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        (
            {"gopher_quality": {"min_words": 20, "min_stop_words": 1}},
            [GERMAN, ENGLISH, CHINESE, GERMAN[:130]],
        ),
        ({"gopher_quality": {"max_mean_word_length": 3}}, [CHINESE]),
        # These equal the defaults for English, and still beat German's and Chinese's own.
        ({"gopher_quality": {"min_mean_word_length": 3}}, [GERMAN, ENGLISH]),
        ({"by_language": {"de": {"gopher_quality": {"min_words": 500}}}}, [ENGLISH, CHINESE]),
        ({"by_language": {"en": {"language": {"min_score": 1}}}}, [GERMAN, CHINESE]),
        (
            {
                "gopher_quality": {"min_words": 500},
                "by_language": {"zh": {"gopher_quality": False}},
            },
            [CHINESE],
        ),
    ],
)
def test_the_users_threshold_wins_and_reads_no_text(crawl, steps, kept):
    built(crawl)
    keep(crawl, ["en", "de", "zh"], **steps)
    assert names(built(crawl).built) == ["pretrain/mixture", "pretrain/shards"]
    assert texts_written(crawl) == kept


def test_an_edited_file_of_thresholds_reads_no_text(crawl):
    built(crawl)
    crawl.put("../configs/deu_Latn.yml", thresholds(max_avg_word_length=4))
    assert names(built(crawl).built) == ["pretrain/mixture", "pretrain/shards"]
    assert texts_written(crawl) == [ENGLISH, CHINESE]


def test_other_stop_words_are_counted_anew(crawl):
    built(crawl)
    crawl.put("../configs/deu_Latn.yml", thresholds(["ob", "weil"]))
    assert reasons(crawl)[0] == "gopher_enough_stop_words"
    own = {"de": {"gopher_quality": {"stop_words": ["Baum", "Loch"]}}}
    keep(crawl, ["en", "de", "zh"], by_language=own)
    assert reasons(crawl)[:2] == ["", ""]


def test_a_language_without_thresholds_is_kept_and_named(crawl, call):
    crawl.write("a.jsonl", [ENGLISH, FRENCH[:90] + LINES])
    keep(crawl, "any")
    assert "has no file for them: fr" in call("build")[1]
    assert texts_written(crawl) == [ENGLISH, FRENCH[:90] + LINES]


def test_a_language_that_is_not_kept_is_dropped_at_any_score(crawl):
    keep(crawl, ["de", "zh"], language={"min_score": 0})
    assert reasons(crawl)[:4] == ["", "language", "language", ""]


def test_the_script_chooses_among_a_languages_thresholds(project):
    latin, cyrillic = "Ovo je kuća u kojoj živimo.", "Ово је кућа у којој живи Debian GNU/Linux."  # noqa: RUF001
    project.put("../configs/srp_Latn.yml", thresholds(["je", "u"], top_n_grams=[]))
    project.put("../configs/srp_Cyrl.yml", thresholds(cyrillic.split()[1:4:2], top_n_grams=[]))
    project.write("a.jsonl", [latin, cyrillic, "Samo tri reči."])
    language = {"assume": "sr", "thresholds": "configs"}
    project.configure({"clean": {"gopher_quality": {"min_words": 1}, "language": language}})
    assert reasons(project) == ["", "", "gopher_enough_stop_words"]


def test_korean_is_not_dropped_for_stop_words_that_only_its_own_splitter_finds(project):
    project.put("../configs/kor_Hang.yml", thresholds(["는", "을"]))
    project.write("a.jsonl", ["나는 매일 아침 밥을 먹고 학교에 간다."])
    language = {"assume": "ko", "thresholds": "configs"}
    project.configure({"clean": {"gopher_quality": {"min_words": 1}, "language": language}})
    assert reasons(project) == [""]


def test_the_blank_lines_of_an_extracted_page_do_not_make_it_a_list(crawl):
    crawl.delete("a.jsonl")
    words = GERMAN.split()
    paragraphs = "".join(f"<p>{' '.join(words[n : n + 8])}</p>" for n in range(0, len(words), 8))
    crawl.put("a.html", f"<meta charset=utf-8><article>{paragraphs}</article>".encode())
    crawl.configure({"read_as": "html"})
    assert reasons(crawl) == [""]


@pytest.fixture
def labelled(crawl):
    """Gives a model that finds a text with "spam" German, with a score of about 0.73."""

    def use(labels):
        inputs = [[2.0 * (word == "spam")] for word in WORDS]
        model = model_bytes("softmax", labels, 1, 1, buckets=0, inputs=inputs, outputs=[[1], [0]])
        crawl.put("../model.bin", model)
        crawl.put("../configs/deu_Latn.yml", thresholds(language_score=0.8))
        crawl.write("a.jsonl", [f"{GERMAN} spam"])
        keep(crawl, ["en", "de"], language={"model": "model.bin"})
        return crawl

    return use


@pytest.mark.parametrize(
    ("labels", "reason"), [(["deu_Latn", "eng_Latn"], "language"), (["de", "en"], "")]
)
def test_fineweb_2s_scores_hold_only_for_glotlids_labels(labelled, labels, reason):
    project = labelled(labels)
    assert reasons(project) == [reason]
    table = tables.documents(project.folder, "web")
    assert (table["language"][0], table["language_label"][0]) == ("de", labels[0])


@pytest.mark.parametrize(
    "where", ["language != 'deu_Latn'", "language = 'deu'", "language NOT IN ('fr', 'DE')"]
)
def test_where_refuses_a_spelling_that_language_never_holds(crawl, where):
    crawl.configure(dataset={"where": where})
    assert "language holds 'de', and never" in crawl.build().failed[0].reason


def test_noise_is_dropped_even_without_a_score(labelled):
    project = labelled(["zxx_Latn", "eng_Latn"])
    keep(project, "any", language={"model": "model.bin", "min_score": False})
    assert reasons(project) == ["language"]


def test_one_languages_score_needs_no_thresholds_and_leaves_the_others(labelled):
    project = labelled(["deu_Latn", "fra_Latn"])
    own = {"fr": {"language": {"min_score": 0.9}}}
    language = {"keep": ["de", "fr"], "model": "model.bin"}
    project.configure({"clean": {"language": language, "by_language": own}})
    assert reasons(project) == [""]


def test_simplified_chinese_has_the_thresholds_of_chinese(crawl):
    crawl.write("a.jsonl", [CHINESE, CHINESE * 3])
    language = {"assume": "zh-Hans", "thresholds": "configs"}
    crawl.configure({"clean": {"recipe": "fineweb", "language": language}})
    assert reasons(crawl) == ["", "duplicated_5_n_grams"]


def test_an_estimate_counts_what_each_language_keeps(crawl, call):
    tokens = sum(len(crawl.ids(text)) for text in (GERMAN, ENGLISH, CHINESE))
    assert f"{tokens:,}" in call("estimate")[1]


def test_a_missing_model_fails_its_corpus_and_no_other(crawl):
    keep(crawl, ["en", "de"], language={"model": "gone.bin"})
    crawl.add_corpus("books", ["A book."])
    report = crawl.build()
    assert {task.step.entry for task in report.failed} == {"web"}
    assert all("gone.bin is no file" in task.reason for task in report.failed)
    assert "books/tokens a.jsonl" in names(report.built)


@pytest.mark.parametrize(
    ("clean", "problem"),
    [
        ({"language": {"assume": "de", "keep": "de"}}, "keep would do nothing"),
        ({"language": {"assume": "german"}}, '"german" is no language\'s code'),
        ({"by_language": {"de": {"gopher_quality": {"min_words": 1}}}}, "Add de to language.keep"),
        ({"by_language": {"en": {"gopher_quality": {"min_word": 1}}}}, '"min_words"'),
        ({"by_language": {"any": {}}}, "set a threshold in its step"),
        ({"by_language": {"en": {"classifier": {"min_score": 1}}}}, "needs the step classifier"),
    ],
)
def test_wrong_settings(crawl, clean, problem):
    crawl.configure({"clean": {"recipe": "fineweb", **clean}})
    with pytest.raises(SettingsError, match=problem):
        built(crawl)


def test_japanese_names_its_extra(crawl, monkeypatch):
    monkeypatch.setitem(splitters._LIBRARIES, "sudachi", ("", "japanese", ["not-installed"]))
    keep(crawl, "any")
    with pytest.raises(SettingsError, match=r"pip install '.\[japanese\]'"):
        built(crawl)
