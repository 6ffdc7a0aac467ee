import csv
import io
import json
import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.tables import documents
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl, names

RECORDS = [
    {
        "id": str(n),
        "text": f"document {n} " + "word " * (n % 7),
        "score": None if n % 10 == 9 else n % 5 + 0.5,
        "meta": {"language": "en" if n % 2 else "de", "tags": ["a", f"t{n % 3}"]},
    }
    for n in range(40)
]


@pytest.fixture
def scored(project):
    project.put("a.jsonl", jsonl([{"text": ""}, *RECORDS[:20]]))
    pq.write_table(pa.Table.from_pylist(RECORDS[20:]), project.raw / "b.parquet")
    project.configure(dataset={"format": "documents"})
    return project


def taken(project, **dataset):
    project.configure(dataset=dataset)
    assert [task.reason for task in project.build().failed] == []
    return sorted(int(record["id"]) for record in shards.records(project.dataset))


def refusal(project, **dataset):
    project.configure(dataset=dataset)
    (failed,) = project.build().failed
    return failed.reason


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ("score >= 3", lambda r: (r["score"] or 0) >= 3),
        ("NOT score >= 3 -- the rest", lambda r: r["score"] and r["score"] < 3),
        ("score IS NULL OR score < 1", lambda r: (r["score"] or 0) < 1),
        ("meta.language = 'en'", lambda r: r["meta"]["language"] == "en"),
        ("meta['language'] = 'en' AND 't1' IN meta.tags", lambda r: int(r["id"]) % 6 == 1),
        ("len(list_filter(meta.tags, lambda t: t = 't0')) > 0", lambda r: int(r["id"]) % 3 == 0),
        ("text LIKE 'document 1%'", lambda r: r["id"].startswith("1")),
    ],
)
def test_the_dataset_has_the_documents_for_which_it_is_true(scored, where, wanted):
    assert taken(scored, where=where) == [int(r["id"]) for r in RECORDS if wanted(r)]


def test_tokens_are_counted_with_the_end_of_text_and_need_no_fields(scored):
    sizes = [len(scored.ids(record["text"])) for record in RECORDS]
    middle = sorted(sizes)[20]
    assert taken(scored, where=f"tokens > {middle}") == [n for n in range(40) if sizes[n] > middle]
    assert not (scored.out / "cache" / "fields").exists()


def test_null_is_counted_apart_from_false(scored, call):
    scored.configure(dataset={"where": "score >= 3", "format": "megatron"})
    assert "where is null for 4 of 40 documents of web" in call("build")[1]
    left_out = scored.info()["mixture"]["web"]["left_out"]
    assert left_out["where"]["documents"] == 24
    assert left_out["where_null"]["documents"] == 4
    assert "(where_null)" in call("trace", "pretrain", "--document", "9")[1]


def test_a_new_threshold_reads_no_input(scored):
    scored.configure(dataset={"where": "score >= 3", "format": "json"})
    scored.build()
    scored.configure(dataset={"where": "score >= 1 AND tokens > 2"})
    assert names(scored.build().built) == ["pretrain/mixture", "pretrain/shards"]


def test_a_sources_condition_is_for_that_source_alone(scored):
    scored.put("../books/a.jsonl", jsonl({"id": n, "text": f"book {n}"} for n in (100, 101)))
    scored.settings["corpora"]["books"] = {"files": "books"}
    sources = {"web": {"where": "score > 4"}, "books": {}}
    assert taken(scored, sources=sources, where="id::INT % 2 = 0") == [4, 14, 24, 34, 100]


def test_a_file_without_the_field_is_null(scored):
    scored.put("c.jsonl", jsonl([{"id": 50, "text": "no score"}]))
    assert taken(scored, where="score IS NULL") == [9, 19, 29, 39, 50]


def test_nan_passes_no_threshold(scored):
    scored.put("c.jsonl", b'{"id": 50, "text": "not a number", "score": NaN}\n')
    assert taken(scored, where="score > 4") == [4, 14, 24, 34]


def test_a_float32_score_equals_the_threshold_that_it_spells(scored):
    table = pa.table({"id": ["50"], "text": ["x"], "score": pa.array([4.6], pa.float32())})
    pq.write_table(table, scored.raw / "c.parquet")
    assert taken(scored, where="score >= 4.6") == [50]


def test_csv_cells_compare_as_numbers_and_codes_stay_text(project):
    rows = [[1, "a", "10", "007"], [2, "b", " 9.5", "7"], [3, "c", "", "7"], [4, "d", "NA", "007"]]
    csv.writer(stream := io.StringIO()).writerows([["id", "text", "score", "code"], *rows])
    project.put("a.csv", stream.getvalue().encode())
    project.configure({"read_as": "csv"}, {"format": "documents"})
    assert taken(project, where="score > 9") == [1, 2]
    assert taken(project, where="code = '007'") == [1, 4]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_fields_line_up_with_the_documents_in_every_json_layout(project, orient):
    project.put("a.json", pd.DataFrame(RECORDS).to_json(orient=orient).encode())
    assert taken(project, format="documents", where="score > 4") == [4, 14, 24, 34]


def test_a_field_that_no_record_has_is_an_error_that_lists_the_fields(scored):
    reason = refusal(scored, where="scoer >= 3")
    assert 'no record has a value in "scoer". Did you mean "score"?' in reason
    assert "text, id, score, meta.language, meta.tags." in reason


def test_a_type_that_does_not_compare_is_an_error_that_shows_a_value(scored):
    scored.put("c.jsonl", jsonl([{"id": 50, "text": "x", "score": "high"}]))
    assert 'web/c.jsonl:1: score is "high"' in refusal(scored, where="score >= 4")
    assert 'score (text, such as "high")' in refusal(scored, where="score >= len(id)")
    assert taken(scored, where="TRY_CAST(score AS DOUBLE) >= 4") == [4, 14, 24, 34]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("score", "not true or false"),
        ("score > avg(score)", "aggregate"),
        ("score > 100", "where is false for 36 and null for 4"),
        ('meta.language = "en"', "single quotes"),
    ],
)
def test_a_condition_that_selects_nothing_says_why(scored, where, cause):
    assert cause in refusal(scored, where=where)


@pytest.mark.parametrize(
    "where",
    [
        "score >=",
        "true) OR (false",
        "true; SELECT 1",
        "true ORDER BY 1",
        "id IN (SELECT content FROM read_text('dataprep.yaml'))",
        "random() < 0.5",
        "row_number() OVER () < 5",
        "score > Score",
    ],
)
def test_anything_but_one_condition_on_a_document_is_a_settings_error(scored, where):
    scored.configure(dataset={"where": where})
    with pytest.raises(SettingsError, match=r"datasets\.pretrain\.where"):
        scored.graph()


def test_documents_carry_the_named_fields(scored):
    taken(scored, fields=["score", "meta.language", {"labels": "meta.tags"}], where="id::INT > 5")
    found = {r["id"]: (r["score"], r["meta"], r["labels"]) for r in shards.records(scored.dataset)}
    assert found == {
        r["id"]: (r["score"], {"language": r["meta"]["language"]}, r["meta"]["tags"])
        for r in RECORDS[6:]
    }


def test_a_carried_field_that_changes_gives_a_new_build(scored):
    taken(scored, fields="score")
    path = scored.raw / "a.jsonl"
    scored.put("a.jsonl", path.read_bytes().replace(b'"score": 0.5', b'"score": 7'))
    taken(scored)
    assert json.dumps({r["id"]: r["score"] for r in shards.records(scored.dataset)}["0"]) == "7.0"


def test_a_carried_field_may_not_hide_one_of_ours(scored):
    scored.configure(dataset={"fields": "source"})
    with pytest.raises(SettingsError, match="original_source: source"):
        scored.graph()


def test_a_damaged_file_of_fields_is_made_again(scored):
    taken(scored, where="score > 3")
    for file in (scored.out / "cache" / "fields").glob("*.fields"):
        file.write_bytes(bytes(len(file.read_bytes())))
    assert taken(scored, where="score > 4") == [4, 14, 24, 34]


@pytest.mark.slow
def test_a_selection_does_not_import_pandas(scored):
    # Importing it would take longer than the selection.
    scored.configure(dataset={"where": "score >= 3"})
    scored.build()
    scored.configure(dataset={"where": "score >= 2"})
    built = scored.run("build", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert " duckdb\n" in built.stderr
    assert " pandas\n" not in built.stderr


@pytest.fixture
def table(project):
    def write(header, *cells):
        rows = (f"{n};text {n};{cell}\n" for n, cell in enumerate(cells))
        project.put("a.csv", "".join([f"id;text;{header}\n", *rows]).encode())
        project.configure({"files": "raw/*.csv"}, {"format": "documents"})
        return project

    return write


def test_a_csv_column_is_found_in_any_case(table):
    assert taken(table("SCORE", "1", "3.5", "10"), where="score >= 3") == [1, 2]


@pytest.mark.parametrize(
    ("cell", "cure", "kept"),
    [
        ("3,5", "replace(score, ',', '.')::DOUBLE", [1, 2]),
        ("50%", "rtrim(score, '%')::DOUBLE", [1, 2]),
        ("1,234", "replace(score, ',', '')::DOUBLE", [1, 2]),
        ("#DIV/0!", "TRY_CAST(score AS DOUBLE)", [2]),
    ],
)
def test_a_cell_that_is_no_number_is_named_with_a_cure_that_works(table, cell, cure, kept):
    project = table("score", "1", cell, "10")
    message = refusal(project, where="score >= 3")
    assert f'web/a.csv:3: score is "{cell}"' in message
    assert cure in message
    assert taken(project, where=f"{cure} >= 3") == kept


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ("score >= 4", [2, 3]),
        ("score = 4", [2]),
        ("greatest(score, 0) > 4", [3]),
        ("score IS NOT NULL AND round(score) BETWEEN 3 AND 4", [1, 2]),
        ("coalesce(score, 9) > 8", [3, 4]),
        ("score = '10'", [3]),
    ],
)
def test_numbers_that_json_holds_as_text_are_compared_as_numbers(project, where, wanted):
    scores = enumerate(["1", "3.9", 4, "10", None])
    project.put("a.jsonl", jsonl({"id": n, "text": f"text {n}", "score": s} for n, s in scores))
    assert taken(project, format="documents", where=where) == wanted


def test_two_fields_that_hold_numbers_as_text_are_compared_as_numbers(project):
    votes = [("10", "9", "2024-10-01"), ("9", "10", "2024-09-01")]
    records = (
        {"id": n, "text": "x", "up": up, "down": down, "day": day, "due": "2024-09-15"}
        for n, (up, down, day) in enumerate(votes)
    )
    project.put("a.jsonl", jsonl(records))
    assert taken(project, format="documents", where="up > down") == [0]
    assert taken(project, where="day < due") == [1]
    project.put("b.jsonl", jsonl([{"id": 2, "text": "y", "up": "#DIV/0!", "down": "1"}]))
    assert 'web/b.jsonl:1: up is "#DIV/0!"' in refusal(project, where="up > down")


@pytest.mark.parametrize("second_file", [False, True])
def test_a_long_whole_number_beside_fractions_keeps_its_digits(table, second_file):
    project = table("n", "9007199254740993", *["1.5"] * (not second_file))
    project.put("b.csv", b"id;text;n\n1;other;1.5\n" if second_file else b"id;text;n\n")
    taken(project, fields=["n"])
    carried = {str(record["n"]) for record in shards.records(project.dataset)}
    assert carried == {"9007199254740993", "1.5"}
    assert str(documents(project.folder, "web", fields="n")["n"][0]) == "9007199254740993"


def test_a_condition_that_needs_gigabytes_is_stopped(table):
    message = refusal(table("n", *["5000"] * 20), where="len(range(n * 200000)) > 5")
    assert "datasets.pretrain.where needs over 1 GB of memory" in message
    assert taken(table("n", 1, 2), where="n > 1") == [1]


@pytest.mark.parametrize("sources", [["web", "books"], {"web": 1, "books": 1}])
def test_a_source_that_lacks_the_field_is_not_lost(scored, sources):
    scored.add_corpus("books", ["one", "two"])
    assert "where is null for every document of books" in refusal(
        scored, sources=sources, where="score > 1"
    )


def test_a_shortfall_names_the_rule_that_made_it(scored):
    scored.add_corpus("books", ["one", "two", "a text of more than a few words, as books have"])
    settings = {"sources": {"web": 1, "books": 1}, "keep": {"documents": 6}, "where": "tokens > 5"}
    assert "it has 1 (documents left out, by where: 2)" in refusal(scored, **settings)
