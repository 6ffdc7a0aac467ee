"""Web pages, as version 0.2 extracted and cleaned them. Each one gives another text today."""

import json

import pytest
import yaml

from dataprep_assets.migrate import pages
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.stored import restore


@pytest.mark.parametrize("extractor", [None, "resiliparse"])
def test_after_leaves_out_the_pages_of_a_stored_build(project, call, monkeypatch, extractor):
    libraries = json.loads((restore(project, "v1_pages").folder / "libraries.json").read_text())
    monkeypatch.setattr(pages, "version", libraries.get)
    (build,) = project.dataset.glob("?" * 16)
    used = {span["id"] for span in call("trace", str(build), "0")[2]}
    project.survey()
    settings = yaml.safe_load((file := project.folder / "dataprep.yaml").read_text())
    for corpus in settings["corpora"].values():
        corpus["extractor"] = extractor
    later = {"sources": ["crawl", "site"], "format": "documents", "after": f"pretrain/{build.name}"}
    file.write_text(yaml.safe_dump(settings | {"datasets": {"anneal": later}}))
    assert project.build("anneal").failed == []
    every = {f"<urn:test:{n + 2}>" for n in range(4)} | {f"{n}.html" for n in range(4)}
    assert len(used & every) == 4
    assert {row["id"] for row in shards.records(project.out / "datasets/anneal")} == every - used
