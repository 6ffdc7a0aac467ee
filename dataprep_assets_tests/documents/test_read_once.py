"""A build reads and cleans each document once, however many assets need it."""

import gzip
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets.corpus.passes import runner
from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.project import jsonl, names

RULES = """
def note(document):
    with open({log!r}, "a") as log:
        log.write(document.id + "\\n")
    return document.replace(text=document.text.replace("SECRET", "gone"))
"""
COUNT = 30


@pytest.fixture
def calls(project, tmp_path):
    """A corpus that every kind of asset reads. Gives its function's latest calls."""
    log = tmp_path / "calls"
    (project.folder / "rules.py").write_text(RULES.format(log=str(log)))
    texts = [f"{prose(n)} Write SECRET to ann{n}@mail.org today." for n in range(COUNT)]
    project.put(
        "a.jsonl", jsonl({"text": t, "id": f"d{n}", "score": n} for n, t in enumerate(texts))
    )
    project.put("../evals.jsonl", jsonl([{"text": prose(5)}]))
    clean = {
        "c4": True,
        "gopher_quality": {"min_words": 20},
        "python": "rules.py:note",
        "pii": True,
    }
    dataset = {"format": "documents", "dedup": "near", "decontaminate": "evals.jsonl"}
    entropies = {"web": {"dim": 32, "layers": 1, "steps": 1, "threshold": 5}}
    project.configure({"clean": clean}, dataset | {"where": "score > 1"}, entropies=entropies)

    def since_last_look():
        counts = Counter(log.read_text().split() if log.exists() else [])
        log.unlink(missing_ok=True)
        return counts

    return since_last_look


def test_a_function_runs_once_for_each_document_and_not_for_a_new_threshold(project, calls):
    built(project)
    # The first document is tried twice, to notice a function that remembers.
    assert calls() == {f"d{n}": 1 + (n == 0) for n in range(COUNT)}
    assert len(texts_written(project)) == COUNT - 3

    project.settings["corpora"]["web"]["clean"]["gopher_quality"] = {"min_words": 21}
    project.configure()
    assert not {"tokens", "signals", "text"} & {t.step.kind.name for t in built(project).built}
    assert calls() == {}


def test_the_stored_text_has_nothing_that_cleaning_removed(project, calls):
    built(project, "web/text", "web/documents")
    tables = "".join(
        str(pq.read_table(file).to_pydict()) for file in project.out.rglob("*.parquet")
    )
    assert "Write gone to" in tables
    assert "SECRET" not in tables
    assert "@mail.org" not in tables


def test_each_asset_has_the_same_bytes_alone_as_in_a_shared_pass(project, calls):
    assets = [f"web/{kind}" for kind in ("tokens", "signals", "text", "fields", "minhash")]

    def checksums():
        return {
            t.label: t.cache.receipt().outputs for t in project.survey() if t.step.name in assets
        }

    built(project, *assets)
    together = checksums()
    shutil.rmtree(project.out)
    for asset in assets:
        assert names(built(project, asset).built)[-1] == f"{asset} a.jsonl"
    assert checksums() == together


def test_a_job_that_fails_does_not_stop_the_others_in_its_pass(project):
    project.fill("a")
    project.put("../domains.txt", b"example.org\n")
    project.configure({"clean": {"urls": {"domains": "domains.txt"}}})
    report = project.build()
    assert names(report.failed) == ["web/signals a.jsonl"]
    assert "no record has a URL" in report.failed[0].reason
    assert "web/tokens a.jsonl" in names(report.built)


def test_no_job_stores_a_part_of_a_file_that_breaks_off(project):
    lines = jsonl({"text": prose(n), "score": n} for n in range(3000))
    project.put("a.jsonl.gz", gzip.compress(lines)[:-100])
    project.configure(dataset={"where": "score > 1"})
    assert names(project.build().failed) == ["web/fields a.jsonl.gz", "web/tokens a.jsonl.gz"]
    assert not list(project.out.glob("cache/*/*.done-*"))


def test_a_plain_corpus_stores_no_copy_of_its_text(project):
    project.write("a.jsonl", list(map(prose, range(5))))
    project.put("../evals.jsonl", jsonl([{"text": prose(9)}]))
    project.configure({"clean": "gopher"}, {"dedup": "near", "decontaminate": "evals.jsonl"})
    built(project)
    columns = {
        name for file in project.out.rglob("*.parquet") for name in pq.read_schema(file).names
    }
    assert "words" in columns
    assert "text" not in columns


def test_entropies_from_stored_text_report_the_inputs_bad_records(project):
    project.put(
        "a.jsonl", jsonl([{"text": "to a@mail.org"}, {"body": 1}, {"text": "two", "url": "u"}])
    )
    entropies = {"web": {"dim": 32, "layers": 1, "steps": 1, "threshold": 5}}
    project.configure({"clean": {"pii": True}, "max_rejected": 0.5}, entropies=entropies)
    built(project, "web/entropies")
    (file,) = project.out.glob("entropies/**/*.arrow")
    assert pa.ipc.open_file(file).read_all()["sample_id"].to_pylist() == ["a.jsonl:1", "u"]
    (rejects,) = project.out.glob("cache/rejects/web/entropies/*.jsonl")
    assert '"line":2,"reason":"no \\"text\\"' in rejects.read_text()


def test_a_broken_file_does_not_keep_the_others_from_being_scored(project):
    project.fill("a")
    project.put("b.jsonl.gz", gzip.compress(jsonl([{"text": prose(1)}]))[:-9])
    entropies = {"web": {"dim": 32, "layers": 1, "steps": 1, "threshold": 5}}
    project.configure({"clean": {"pii": True}}, entropies=entropies)
    assert "web/entropies a.jsonl" in names(project.build("web/entropies").built)


@pytest.mark.parametrize("column", ["title", "url", "characters"])
def test_a_bad_cell_that_only_one_job_reads_costs_no_document(project, column):
    cells = pa.array([b"fine", b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"text": ["one", "two"], column: cells}), project.raw / "a.parquet")
    project.configure({"clean": {"pii": True}}, {"format": "documents"})
    built(project)
    assert texts_written(project) == ["one", "two"]


def test_pages_that_a_pattern_names_are_stored_too(project):
    project.put("a.html", f"<html><body><main><p>{prose(1)}</p></main></body></html>".encode())
    project.configure({"files": "raw/*.html"}, {"format": "documents"})
    built(project, "web/text")
    (file,) = project.out.glob("cache/text/*.parquet")
    assert pq.read_table(file)["text"].to_pylist() == [prose(1)]


def test_entropies_stay_current_without_the_text_that_they_were_made_from(project, calls):
    built(project, "web/entropies")
    for kind in ("text", "signals"):
        shutil.rmtree(project.out / "cache" / kind)
    collect(project.graph(), keep=None, dry_run=False)
    assert names(built(project, "web/entropies").built) == [
        "web/signals a.jsonl",
        "web/text a.jsonl",
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_pass_gives_the_same_bytes_when_workers_share_its_file(project, monkeypatch, name):
    lines = jsonl({"text": prose(n, 6), "score": n, "pad": "x" * 9000} for n in range(400))
    project.put(name, gzip.compress(lines) if name.endswith("gz") else lines)
    dataset = {"format": "documents", "dedup": "near", "where": "score > 1"}
    project.configure({"clean": {"gopher_quality": True, "pii": True}}, dataset)

    def checksums():
        tasks = built(project).built
        outputs = {t.label: t.cache.receipt().outputs for t in tasks if t.step.kind.outputs}
        shutil.rmtree(project.out)
        return outputs

    monkeypatch.setattr(runner, "MIN_STRIPE_BYTES", 1 << 30)
    alone = checksums()
    monkeypatch.setattr(runner, "MIN_STRIPE_BYTES", 1000)
    assert checksums() == alone
