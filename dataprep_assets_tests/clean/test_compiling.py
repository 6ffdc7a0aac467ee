"""The first cleaned build on a machine."""

import os
import shutil
from collections import Counter

import pytest

from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.language_model import FINEWEB


@pytest.mark.slow
def test_only_the_first_build_compiles_and_says_so(project, tmp_path):
    project.write("a.jsonl", [prose(1), prose(2), prose(2) + " More."])
    project.write("b.jsonl", [prose(3)])
    project.configure(corpus={"clean": FINEWEB}, dataset={"dedup": "near"})
    machine = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "machine")}
    assert project.run("build", env=machine).stderr.count("note: compiling") == 1
    # A first call with other types than the files' would compile a kernel twice.
    folders = [path for path in (tmp_path / "machine").glob("*/kernel-*") if path.is_dir()]
    assert {*Counter(path.name.split("-")[1] for path in folders).values()} == {1}
    shutil.rmtree(project.out)
    assert "compiling" not in project.run("build", env=machine).stderr
