"""A manifest that a user has joined from the shards of two builds."""

import json

import pytest

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support.project import jsonl


@pytest.fixture
def joined(project):
    project.fill()
    project.settings["datasets"]["other"] = project.settings["datasets"]["pretrain"] | {"seed": 5}
    project.configure()
    project.build()
    rows = [
        row | {"shard": f"../{name}/{row['shard']}"}
        for name in ("other", "pretrain")
        for row in map(
            json.loads, (project.out / f"datasets/{name}/manifest.jsonl").read_bytes().splitlines()
        )
    ]
    return project.put("../out/datasets/both/manifest.jsonl", jsonl(rows[1:])).parent


def test_it_is_sound(joined, call):
    status, _, result = call("verify", str(joined))
    assert status == 0
    assert result["sequences"] == len(TokenLoader(joined))


def test_a_step_is_traced_to_what_the_loader_gave(project, joined, call):
    batches = list(TokenLoader(joined, 8, seed=3))
    for step in (0, 3, len(batches) - 1):
        flags = ["--step", str(step), "--seed", "3", "--global-batch-size", "8"]
        spans = call("trace", str(joined), *flags)[2]
        rows = iter(batches[step].tolist())
        for span in spans:
            ids = next(rows) if span["start"] == 0 else ids  # noqa: F821
            text = project.texts[span["file"]][span["line"] - 1]
            size = span["end"] - span["start"]
            assert ids[span["start"] : span["end"]] == project.ids(text)[span["offset"] :][:size]
        assert next(rows, None) is None
