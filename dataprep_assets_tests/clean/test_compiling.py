"""The first cleaned build on a machine."""

import os
import shutil
import time
from collections import Counter

import pytest

from dataprep_assets.compute.waiting import COMPILING
from dataprep_assets.operations.progress import Display
from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.language_model import FINEWEB


@pytest.mark.slow
def test_only_the_first_build_compiles_and_says_so(project, tmp_path):
    project.write("a.jsonl", [prose(1), prose(2), prose(2) + " More."])
    project.write("b.jsonl", [prose(3)])
    project.configure(corpus={"clean": FINEWEB}, dataset={"dedup": "near"})
    machine = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "machine")}
    messages = project.run("build", env=machine).stderr
    assert messages.count("note: compiling") == 1
    # A first call with other types than the files' would compile a kernel twice.
    folders = [path for path in (tmp_path / "machine").glob("*/kernel-*") if path.is_dir()]
    assert {*Counter(path.name.split("-")[1] for path in folders).values()} == {1}
    shutil.rmtree(project.out)
    assert "compiling" not in project.run("build", env=machine).stderr


@pytest.mark.slow
def test_an_estimate_says_that_it_compiles(project, tmp_path):
    project.write("a.jsonl", [prose(1)])
    project.configure(corpus={"clean": {"language": FINEWEB["language"]}})
    machine = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "machine")}
    assert project.run("estimate", env=machine).stderr.count("note: compiling") == 1
    assert "compiling" not in project.run("estimate", env=machine).stderr


def test_the_time_of_compiling_is_not_counted_as_the_files(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    display = Display()
    tokens, compiling = display.begin("web/tokens", 100, "B"), display.begin(COMPILING, 1, "step")
    for now[0], advance, amount in [(9, compiling, 1), (10, tokens, 20), (14, tokens, 40)]:
        advance(amount)
    assert "Tokenizing web: 60% of 100B, 00:04 left" in capsys.readouterr().err
