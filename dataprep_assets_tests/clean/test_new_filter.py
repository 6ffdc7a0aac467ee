"""Follows the recipe for a filter in docs/development.md, on a copy of the package."""

import os
import re
import shutil
from pathlib import Path

import duckdb
import pytest

import dataprep_assets
from dataprep_assets_tests.support.cleaning import texts_written


@pytest.mark.slow
def test_a_new_filter_needs_only_its_file(project, tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "development.md").read_text()
    package = tmp_path / "extended" / "dataprep_assets"
    shutil.copytree(Path(dataprep_assets.__file__).parent, package)
    (package / "clean/filters/capitals.py").write_text(
        re.findall(r"```python\n(.*?)```", page, re.S)[0]
    )
    env = os.environ | {"PYTHONPATH": str(package.parent)}
    project.write("a.jsonl", ["quiet", "SHOUT", "HAlf", "Some"])

    project.configure({"clean": {"capitals": True}}, {"format": "documents"})
    assert "capital_ratio > 0.5" in project.run("build", "web", "pretrain", env=env).stderr
    assert texts_written(project) == ["quiet", "HAlf", "Some"]
    traced = project.run("trace", "pretrain", "--document", "a.jsonl:2", env=env).stderr
    assert (
        "too_many_capitals (capitals.max_capital_ratio is 0.5), and its capital_ratio is 1"
        in traced
    )
    assert (
        "too_many_capitals"
        in (project.dataset / project.info()["build"] / "report.html").read_text()
    )
    ratios = duckdb.sql(f"SELECT capital_ratio FROM '{project.out}/documents/web/*.parquet'")
    assert ratios.fetchall() == [(0,), (1,), (0.5,), (0.25,)]

    project.configure(
        {"clean": {"capitals": {"max_capital_ratio": "30%"}}}, {"where": "capital_ratio > 0"}
    )
    built = [task["asset"] for task in project.json("build", env=env)["built"]]
    assert built == ["pretrain/mixture", "pretrain/shards"]
    assert texts_written(project) == ["Some"]
