"""The tables of documents and of verdicts, as a user queries them."""

import random

import duckdb
import pytest

from dataprep_assets.engine.maintain.verification import verify_project
from dataprep_assets.engine.model.step import no_display
from dataprep_assets_tests.support import damage, shards
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.project import jsonl

TEXTS = [prose(1), "Too short.", prose(1), prose(1) + " The end of it.", prose(2), prose(3)]


@pytest.fixture
def crawl(project):
    records = [
        {"text": t, "id": f"d{n}", "score": n, "by": "ann@mail.org"} for n, t in enumerate(TEXTS)
    ]
    project.put("a.jsonl", jsonl(records))
    project.put("deep/b.jsonl", jsonl([{"text": prose(4), "score": 0.5, "by": None}]))
    project.put("empty.jsonl", b"")
    clean = {"gopher_quality": True, "pii": True}
    project.configure(
        {"clean": clean},
        {"dedup": "near", "where": """score != 4 AND "by" IS DISTINCT FROM 'x' """},
    )
    built(project)
    return project


def query(project, sql):
    with duckdb.connect() as database:
        documents = f"read_parquet('{project.out}/documents/web/*.parquet', union_by_name=true)"
        verdicts = shards.shard_paths(project.dataset)[0].parent / "verdicts.parquet"
        database.sql(f"CREATE VIEW documents AS FROM {documents}")
        database.sql(f"CREATE VIEW verdicts AS FROM '{verdicts}'")
        return database.sql(sql).fetchall()


def test_the_documents_have_their_fields_signals_and_signatures(crawl):
    rows = query(
        crawl, "SELECT file, line, id, score, characters, tokens, len(minhash) FROM documents"
    )
    places = [("a.jsonl", n + 1, f"d{n}", n) for n in range(6)] + [("deep/b.jsonl", 1, None, 0.5)]
    assert sorted(rows) == [
        (*place, len(text), len(crawl.ids(text)), 14 if len(text) > 20 else None)
        for place, text in zip(places, [*TEXTS, prose(4)], strict=True)
    ]
    assert query(crawl, """SELECT count(*) FROM documents WHERE "by" LIKE '%@mail.org'""") == [(0,)]


def test_the_verdicts_give_each_reason_with_its_value_and_the_kept_copy(crawl):
    sql = """
        SELECT d.id, v.left_out, v.reason, v.value, kept.line
        FROM verdicts v JOIN documents d USING (corpus, file, line)
        LEFT JOIN verdicts kept ON kept.document = v.kept_document ORDER BY v.document
    """
    assert query(crawl, sql) == [
        ("d0", None, None, None, None),
        ("d1", "filtered", "gopher_short_doc", 2, None),
        ("d2", "duplicate", None, 1, 1),
        ("d3", "near_duplicate", None, pytest.approx(0.9, abs=0.1), 1),
        ("d4", "where", None, None, None),
        ("d5", None, None, None, None),
        (None, None, None, None, None),
    ]


def test_the_files_of_a_source_tree_are_named_by_their_paths(project):
    for name in ("x/one.txt", "x/two.txt"):
        project.put(name, b"the same words in both of the files, and a few more. " * 20)
    project.configure({"read_as": "text", "clean": {"pii": True}}, {"dedup": "exact"})
    built(project)
    sql = "SELECT file, line, left_out FROM verdicts JOIN documents USING (file, line) ORDER BY 1"
    assert query(project, sql) == [("x/one.txt", 1, None), ("x/two.txt", 1, "duplicate")]


def test_the_table_of_a_deleted_file_goes(crawl):
    crawl.delete("deep/b.jsonl")
    built(crawl)
    assert query(crawl, "SELECT DISTINCT file FROM documents") == [("a.jsonl",)]


def test_damage_to_any_table_is_found_and_mended(crawl):
    tables = [*crawl.out.rglob("*.parquet"), *crawl.out.glob("cache/mixture/*.verdicts")]
    sound = {file: file.read_bytes() for file in tables}
    for file in {file.parent: file for file in tables}.values():
        damage.flip(file, random.Random(0))
        assert verify_project(crawl.graph(), [], crawl.pool, no_display).damaged, file
        built(crawl)
        assert {file: file.read_bytes() for file in tables} == sound


def test_the_text_is_not_published_as_a_field_in_another_case(project):
    project.put("a.csv", f"text,score\n{prose(1)},1\n".encode())
    project.configure({"read_as": "csv"}, {"where": "length(TEXT) > 10 AND score > 0"})
    built(project)
    assert [row[-1] for row in query(project, "FROM documents")] == [1]
    assert prose(1) not in str(query(project, "FROM documents"))
