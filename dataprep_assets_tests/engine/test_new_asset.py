"""Follows the recipe in docs/development.md on a copy of the package, with no other edit."""

import os
import re
import shutil
from pathlib import Path

import pytest

import dataprep_assets
from dataprep_assets_tests.support.dagster import instance_of, statuses
from dataprep_assets_tests.support.texts import documents


@pytest.fixture
def env(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "development.md").read_text()
    _, module, line = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    package = tmp_path / "extended" / "dataprep_assets"
    shutil.copytree(Path(dataprep_assets.__file__).parent, package)
    (package / "clean" / "short_step.py").write_text(module)
    graph, after = (package / "graph.py").read_text(), "        steps.append(raw)\n"
    edited = graph.replace(after, f"{after}        {line}")
    (package / "graph.py").write_text(
        f"from dataprep_assets.clean.short_step import Short\n{edited}"
    )
    return os.environ | {"PYTHONPATH": str(package.parent)}


@pytest.mark.slow
def test_a_new_asset_needs_only_its_module_and_its_line(project, env):
    project.write("a.jsonl", [*documents(20), "tiny"])
    project.write("b.jsonl", ["also tiny", *documents(20, seed=1)])

    def listed(command, state):
        tasks = project.json(command, env=env)[state]
        return {
            task["partition"]: task.get("reason") for task in tasks if task["asset"] == "web/short"
        }

    assert listed("build", "built") == {"a.jsonl": None, "b.jsonl": None}
    assert len(list(project.out.glob("cache/short/*.done-21-0-*.json"))) == 2
    with instance_of(project) as instance:
        assert statuses(instance, "web/short") == dict.fromkeys(project.texts, "MATERIALIZED")

    short = [text for texts in project.texts.values() for text in texts if len(text) < 20]
    project.texts = {
        name: [t for t in texts if t not in short] for name, texts in project.texts.items()
    }
    assert project.published() == project.expected()
    tokens = sum(len(project.ids(text)) for text in short)
    info = project.info()
    left_out = info["mixture"]["web"]["left_out"]
    assert left_out["short"] == {"documents": len(short), "tokens": tokens}
    card = (project.dataset / info["build"] / "report.html").read_text()
    assert re.search(rf'<td>Too short\s+<td class="number">\u2212{len(short)}\s', card)
    traced = project.run("trace", "pretrain", "--document", "b.jsonl:1", env=env)
    assert "Too short (short)" in traced.stderr

    project.write("b.jsonl", documents(20, seed=2))
    assert listed("status", "stale") == {"b.jsonl": "waits for web/raw: the file changed"}
    removed = project.json("gc", env=env)["files"]
    assert len([name for name in removed if name.startswith("cache/short/")]) == 2
    assert listed("status", "current") == {"a.jsonl": None}
