"""`clean.python`: the user's own functions."""

import json
import os
import re
import shutil
import textwrap
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets import tables
from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.cluster import Cluster
from dataprep_assets_tests.support.project import jsonl, names


def use(project, body, head="", clean=(), **python):
    source = f"from dataprep_assets.plugins import Document, Drop\n{head}\ndef rule(document):\n"
    project.put("../rules.py", (source + textwrap.indent(body, "    ")).encode())
    python = {"functions": "rules.py:rule", **python}
    project.configure(
        corpus={"clean": {"python": python, **dict(clean)}}, dataset={"format": "documents"}
    )


@pytest.fixture(autouse=True)
def texts(project):
    project.write("a.jsonl", ["one", "two", "three"])


def test_the_example_in_the_docs(project, pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference/cleaning.md").read_text()
    project.put("../rules.py", re.search(r"```python\n(# rules.py.*?)```", page, re.S)[1].encode())
    project.write("a.jsonl", ["Buy now!", "A river. Share this page"])
    project.configure(
        corpus={"clean": {"python": ["rules.py:drop_spam"]}}, dataset={"format": "documents"}
    )
    built(project)
    assert texts_written(project) == ["A river."]


def test_a_function_keeps_changes_or_drops(project):
    outcomes = "{'one': document, 'two': Drop('even'), 'three': document.replace(text='3')}"
    use(project, f"return {outcomes}[document.text]")
    built(project)
    assert texts_written(project) == ["one", "3"]
    row = tables.documents(project.folder, "web").loc[1]
    assert (row["dropped_by"], row["reason"]) == ("python", "even")


def test_an_emptied_document_is_counted(project):
    use(project, "return document.replace(text=document.text.replace('two', ''))")
    built(project)
    assert list(tables.documents(project.folder, "web")["reason"].fillna("")) == ["", "empty", ""]


def test_functions_run_after_c4_and_before_pii(project):
    project.write("a.jsonl", [f"Menu\n{prose(1)}", f"{prose(2)} {{}}."])
    body = "return document.replace(text=document.text[:3] + ' ann@example.net')"
    use(project, body, clean={"c4": True, "pii": True})
    built(project)
    assert texts_written(project) == ["The email@example.com"]


@pytest.mark.parametrize("suffix", ["parquet", "json"])
def test_a_function_sees_the_whole_record(project, suffix):
    project.delete("a.jsonl")
    if suffix == "json":
        project.put(
            "a.json", json.dumps({"text": {"0": "a"}, "id": {"0": 7}, "n": {"0": 2}}).encode()
        )
    else:
        pq.write_table(pa.table({"text": ["a"], "id": [7], "n": [2]}), project.raw / "a.parquet")
    use(project, "return document.replace(text=document.id * document.fields['n'])")
    project.configure(corpus={"json_layout": "columns"} if suffix == "json" else {})
    built(project)
    assert texts_written(project) == ["77"]


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("helpers.py", "MARK = '?'", "one?."),
        ("mark.txt", ";", "one!;"),
    ],
)
def test_editing_what_a_function_depends_on_rebuilds(project, file, content, expected):
    project.put("../helpers.py", b"MARK = '!'")
    project.put("../mark.txt", b".")
    body = "import helpers\nreturn document.replace(text=document.text + helpers.MARK + END)"
    use(project, body, "END = open('mark.txt').read()", depends_on="mark.txt")
    built(project)
    project.put("../unrelated.py", b"")
    assert names(built(project).built) == []
    project.put(f"../{file}", content.encode())
    built(project)
    assert texts_written(project)[0] == expected


def test_a_file_that_is_not_in_the_key_cannot_be_read(project):
    project.put("../mark.txt", b".")
    use(project, "return document.replace(text=open('mark.txt').read())")
    assert "only the files that depends_on names" in project.build().failed[0].reason


@pytest.mark.slow
def test_an_exception_names_the_line_with_the_users_traceback(project):
    use(project, "return document if 1 / (document.text != 'two') else None")
    messages = project.start("build", "web/tokens").communicate()[1]
    assert ": raw/a.jsonl:2: rules.py:rule raised ZeroDivisionError: division by zero" in messages
    assert 'File "rules.py", line 4, in rule' in messages
    assert "functions.py" not in messages


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("pass", "a.jsonl:1: rules.py:rule returned None. Return the document"),
        ("return document.text", "returned a str"),
        ("return document.replace(text=None)", "gave a text that is a NoneType"),
        ("return document.replace(text='\\ud800')", "unpaired surrogate"),
        ("return Drop('')", "an empty reason"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("import os\nreturn document.replace(text=os.urandom(9).hex())", "same result each time"),
    ],
)
def test_a_wrong_result_publishes_nothing(project, body, problem):
    use(project, body)
    assert problem in project.build().failed[0].reason
    assert project.published() is None


@pytest.mark.parametrize(
    ("body", "python", "problem"),
    [
        ("return (", {}, r"rules.py:4: '\(' was never closed"),
        ("pass", {"functions": "rules.py:rules"}, 'has no "rules". Did you mean'),
        ("pass", {"functions": "other.py:rule"}, "No such file"),
        ("pass", {"depends_on": "*.csv"}, "matches no file"),
    ],
)
def test_files_that_cannot_work_stop_the_build_at_once(project, body, python, problem):
    use(project, body, **python)
    with pytest.raises(SettingsError, match=problem):
        project.build()


@pytest.mark.slow
def test_a_reason_for_each_document_does_not_flood_the_summary(project):
    project.write("a.jsonl", ["kept", *map(str, range(500))])
    use(project, "return Drop(document.text) if document.text.isdigit() else document")
    messages = project.run("build").stderr
    assert re.search(r"python +other reasons +400", messages)
    assert re.search(r"python +81 rarer reasons +81", messages)


@pytest.mark.slow
def test_cleaning_and_near_dedup_on_dask_with_an_edit(project, tmp_path):
    project.write("a.jsonl", [prose(1), prose(1) + " More.", "too short"])
    with closing(Cluster(tmp_path)) as cluster:
        cluster.add_workers(([], {}), ([], {}))
        project.configure(dataset={"dedup": "near"}, compute={"dask": cluster.address})
        for mark in "!?":
            project.put("../helpers.py", f"MARK = '{mark}'".encode())
            body = "return document.replace(text=document.text + helpers.MARK)"
            use(project, body, "import helpers", {"gopher_quality": True})
            project.run("build")
            assert texts_written(project) == [prose(1) + mark]


@pytest.mark.parametrize(
    ("head", "body"),
    [
        (
            "seen = set()",
            "known = document.text in seen\nseen.add(document.text)\n"
            "return Drop('seen') if known else document",
        ),
        ("seen = []", "seen.append(1)\nreturn Drop('enough') if len(seen) > 200 else document"),
        (
            "import helpers",
            "helpers.n += 1\nreturn document if helpers.n % 50 else Drop('fiftieth')",
        ),
        (
            "import random\nrandom.seed(1)",
            "return Drop('chance') if random.random() < 0.02 else document",
        ),
    ],
)
def test_a_function_that_remembers_or_gambles_stops_the_build(project, head, body):
    project.write("a.jsonl", [f"text {number}" for number in range(300)])
    project.put("../helpers.py", b"n = 0")
    use(project, body, head)
    assert "rules.py:rule gave two results" in project.build().failed[0].reason
    assert project.published() is None


@pytest.mark.slow
def test_a_file_may_register_something_that_cannot_be_registered_twice(project):
    project.write("a.jsonl", ["kept", "dropped"])
    head = "import fractions\nassert not hasattr(fractions, 'ours')\nfractions.ours = True"
    use(project, "return document if document.text == 'kept' else Drop('no')", head)
    assert project.run("build", "--workers", "1").returncode == 0
    assert texts_written(project) == ["kept"]


def test_a_function_may_cache_and_may_change_its_fields(project):
    project.put("a.jsonl", jsonl({"text": "one", "tags": [tag]} for tag in "aab"))
    body = "cache[tag := document.fields['tags'].pop()] = 1\n"
    body += "return Drop('b') if tag == 'b' else document"
    use(project, body, "cache = {}")
    built(project)
    assert texts_written(project) == ["one", "one"]


@pytest.mark.slow
def test_a_function_prints_leaves_no_folder_and_hashes_alike_in_each_build(project, tmp_path):
    use(project, "print('saw', hash(document.text))\nreturn document")
    (temporary := tmp_path / "temporary").mkdir()
    printed = []
    for _ in range(2):
        done = project.run("build", "--json", env=os.environ | {"TMPDIR": str(temporary)})
        printed.append(set(re.findall(r"saw\s*(-?\d+)", done.stderr)))
        assert json.loads(done.stdout)["failed"] == []
        shutil.rmtree(project.out)
    assert printed[0] and printed[0] & printed[1]
    assert list(temporary.iterdir()) == []
