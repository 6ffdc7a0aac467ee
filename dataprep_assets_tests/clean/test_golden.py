"""datatrove's verdicts, texts and signatures on the golden documents, unless they are wrong."""

import pytest

from dataprep_assets import tables
from dataprep_assets.clean.kernels.splitter.splitting import split
from dataprep_assets.clean.kernels.texts import Texts
from dataprep_assets.clean.rewrite.pii import without_pii
from dataprep_assets.project.cleaning import PiiSettings
from dataprep_assets_tests.support.cleaning import GOLDEN, built, written
from dataprep_assets_tests.support.language_model import LANGUAGE_MODEL
from dataprep_assets_tests.support.project import jsonl

# An empty record is no document, so no rule sees it.
ROWS = [row for row in GOLDEN if row["text"] and "settings" not in row]
FILTERS = {
    "language": {"language": {"model": LANGUAGE_MODEL}},
    "gopher_repetition": {"gopher_repetition": True},
    "gopher_quality": {"gopher_quality": True},
    "c4": "c4",
    "c4_fineweb": {"c4": {"line_endings": False}},
    "fineweb_quality": {"fineweb_quality": True},
    "chain": {"recipe": "fineweb", "language": False, "pii": False},
}

KEPT = {"keep": True, "reason": None}
CORRECTED = {
    "dup_line_frac-empty-ends/fail": {"gopher_repetition": KEPT, "chain": KEPT},
    "line_punct_ratio/carriage-return": {"fineweb_quality": KEPT},
    "url/2": {"url": {"keep": False, "reason": "subdomain"}},
}
"""Blank lines are no repeats, CRLF is a line end, and a listed host stands for those below it."""


def verdict(row, name):
    return CORRECTED.get(row["id"], {}).get(name) or row["verdicts"][name]


def judged(project, rows, clean):
    project.put("a.jsonl", jsonl({k: r.get(k) for k in ("id", "text", "url")} for r in rows))
    project.configure(corpus={"clean": clean}, dataset={"format": "documents"})
    built(project)
    return tables.documents(project.folder, "web").set_index("id")


def reasons(table):
    return table["reason"].fillna("").to_dict()


def expected(rows, name):
    verdicts = {row["id"]: verdict(row, name) for row in rows}
    return {id: "" if one["keep"] else one["reason"] or name for id, one in verdicts.items()}


@pytest.mark.parametrize("name", FILTERS)
def test_verdicts_and_texts_are_datatroves(project, name):
    table = judged(project, ROWS, FILTERS[name])
    assert reasons(table) == expected(ROWS, name)
    own = "c4_fineweb" if name == "chain" else name
    kept = [row for row in ROWS if verdict(row, name)["keep"]]
    texts = {row["id"]: row["verdicts"][own].get("text", row["text"]) for row in kept}
    if "c4/citations" in texts and own.startswith("c4"):
        # Brackets that may be an index stay.
        cited = texts["c4/citations"].replace("mill was sold twice", "mill[1] was sold[] twice")
        texts["c4/citations"] = cited + ("\n[1] [2] [3]" if own == "c4_fineweb" else "")
    assert {row["id"]: row["text"] for row in written(project)} == texts


def test_a_threshold_of_ones_own(project):
    rows = [row for row in GOLDEN if "settings" in row]
    table = judged(project, rows, {"gopher_quality": {"max_words": 60}})
    assert reasons(table) == expected(rows, "gopher_quality")


def test_language_scores_are_fasttexts(project):
    table = judged(project, ROWS, FILTERS["language"])
    verdicts = [row["verdicts"]["language"] for row in ROWS]
    assert list(table["language"]) == [one["label"] for one in verdicts]
    for column, name in (("language_score", "score"), ("kept_language_score", "en")):
        assert list(table[column]) == pytest.approx([one[name] for one in verdicts], abs=2e-5)


def test_url_lists(project):
    rows = [row for row in GOLDEN if "url" in row]
    kinds = ("domains", "urls", "words", "soft_words", "subwords")
    for kind, entries in zip(kinds, rows[0]["url_lists"].values(), strict=True):
        project.put(f"../{kind}.txt", "\n".join(entries).encode())
    table = judged(project, rows, {"urls": {kind: f"{kind}.txt" for kind in kinds}})
    assert reasons(table) == expected(rows, "url")


def test_words_are_spacys():
    tokens = split(Texts.of([row["text"] for row in GOLDEN]))
    whole = "".join(row["text"] for row in GOLDEN)
    for row, first, stop in zip(GOLDEN, tokens.bounds, tokens.bounds[1:], strict=False):
        found = [whole[start:end] for start, end in tokens.spans[first:stop]]
        assert len(found) == row["words"]
        assert found == row.get("tokens", found)


def test_pii():
    rows = [row for row in GOLDEN if "pii" in row]
    # datatrove takes the versions for addresses.
    expected = [row["text" if row["id"] == "pii/versions" else "pii"] for row in rows]
    assert [without_pii(row["text"], PiiSettings()).text for row in rows] == expected
