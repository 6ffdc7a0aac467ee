import gzip
import json
import shutil

from dataprep_assets.corpus.passes.jobs import FileConversion
from dataprep_assets.engine.model.step import State
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl, names
from dataprep_assets_tests.support.texts import documents

BAD = b'{"text": broken}\n{"body": "x"}\n{"text": "\\ud800"}\n'


def rejects(project):
    files = sorted((project.out / "cache" / "rejects").rglob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def with_bad_records(project):
    path = project.write("a.jsonl", documents(97))
    path.write_bytes(path.read_bytes() + BAD)


def test_bad_records_are_set_aside_with_file_line_and_reason(project):
    with_bad_records(project)
    project.configure(corpus={"max_rejected": 0.03})
    assert project.build().failed == []
    assert project.published() == project.expected()
    assert [(row["file"], row["line"], row["reason"]) for row in rejects(project)] == [
        ("a.jsonl", 98, "invalid JSON (Expecting value at character 10)"),
        ("a.jsonl", 99, 'no "text" or "content" field (found: body)'),
        ("a.jsonl", 100, "the text has an unpaired surrogate (U+D800)"),
    ]
    (project.raw / "a.jsonl").rename(project.raw / "b.jsonl")
    project.build()
    assert [row["file"] for row in rejects(project)] == ["b.jsonl"] * 3
    project.write("b.jsonl", documents(97))
    project.build()
    assert rejects(project) == []


def test_too_many_rejects_fail_the_file_until_the_limit_is_raised(project):
    with_bad_records(project)
    (failure,) = project.build().failed
    assert "raw/a.jsonl:98: invalid JSON" in failure.reason
    assert "3 of 100 records rejected, above corpora.web.max_rejected (0.01)" in failure.reason
    assert len(rejects(project)) == 3
    project.configure(corpus={"max_rejected": 0.05})
    assert names(project.build().built) == ["pretrain/mixture", "pretrain/shards"]


def test_the_wrong_text_field_says_what_to_set(project):
    project.put("a.jsonl", jsonl([{"body": "x", "url": "y"}]))
    (failure,) = project.build().failed
    assert "(found: body, url). Set corpora.web.text to one of them." in failure.reason


def test_a_field_that_records_lack_is_counted(project):
    project.fill("a")
    project.configure(corpus={"text": ["titel", "text"]})
    tokens = project.build().finished[1]
    (warning,) = tokens.step.warnings(tokens)
    assert warning.startswith('20 records without "titel"')


def test_a_failed_file_stops_neither_the_others_nor_other_datasets(project):
    project.fill()
    project.write("../code/x.jsonl", documents(20))
    project.settings["corpora"]["code"] = {"files": "code"}
    project.settings["datasets"]["other"] = {"sources": ["code"], "seq_len": 31}
    project.configure()
    project.build("pretrain")
    good = shards.published_bytes(project.dataset)
    project.put("bad.jsonl.gz", gzip.compress(jsonl({"text": t} for t in documents(50)))[:-9])
    project.write("c.jsonl", documents(20, seed=5))
    report = project.build()
    assert names(report.failed) == ["web/tokens bad.jsonl.gz"]
    assert names(report.blocked) == ["pretrain/mixture", "pretrain/shards"]
    assert {"web/tokens c.jsonl", "other/shards"} <= set(names(report.built))
    assert shards.published_bytes(project.dataset) == good

    (again,) = project.build().failed
    assert (again.tried, again.reason) == (False, report.failed[0].reason)
    assert project.build("web", partitions={"bad.jsonl.gz"}).failed[0].tried


def test_a_file_that_cannot_be_opened_fails_by_name(project):
    project.fill()
    (project.raw / "gone.jsonl").symlink_to("nowhere")
    (failure,) = project.build().failed
    assert (failure.partition, project.published()) == ("gone.jsonl", None)
    assert "No such file" in failure.reason


def test_a_folder_that_vanishes_or_empties_is_an_error(project):
    project.fill()
    project.build()
    good = shards.published_bytes(project.dataset)
    shutil.rmtree(project.raw)
    assert "does not exist" in project.build().failed[0].reason
    project.raw.mkdir()
    assert "matches no file" in project.build().failed[0].reason
    assert shards.published_bytes(project.dataset) == good


def test_too_few_tokens_are_an_error_and_an_empty_file_is_not(project):
    project.write("empty.jsonl", [])
    project.write("short.jsonl", ["hi"])
    (failure,) = project.build().failed
    assert f"has {len(project.ids('hi'))} tokens, too few for one sequence of 32" in failure.reason
    assert not project.dataset.exists()
    project.fill()
    assert project.build().failed == []
    assert project.published() == project.expected()


def test_a_file_that_changes_while_it_is_read_leaves_no_receipt(project, monkeypatch):
    project.fill("a")
    submit = project.pool.submit

    def change_first(task, advance):
        if isinstance(getattr(task, "__self__", None), FileConversion):
            project.write("a.jsonl", documents(20, seed=9))
        return submit(task, advance)

    with monkeypatch.context() as patch:
        patch.setattr(project.pool, "submit", change_first)
        (failure,) = project.build().failed
    assert "changed while it was being read" in failure.reason
    assert State.CRASHED not in {item.state for item in project.survey()}
    project.fill("a")
    project.build()
    assert project.published() == project.expected()


def test_records_that_run_together_each_count_as_rejected(project):
    path = project.write("a.jsonl", documents(300))
    path.write_bytes(path.read_bytes() + jsonl([{"text": "}{"}] * 50).replace(b"\n", b"\r"))
    (failure,) = project.build().failed
    assert "50 of 350 records rejected" in failure.reason


def test_files_that_are_gone_or_are_copies_are_noted(project):
    project.fill("abc")
    project.build()
    project.delete("c.jsonl")
    project.write("d.jsonl", project.texts["a.jsonl"])
    raw = project.build().finished[0]
    assert raw.step.warnings(raw) == [
        "1 file gone since the last build",
        "copies of other files are used too: d.jsonl = a.jsonl",
    ]
