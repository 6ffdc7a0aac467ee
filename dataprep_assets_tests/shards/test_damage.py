"""What reading back has found stays known, until a build mends it."""

import pytest

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import names


@pytest.fixture
def damaged(project):
    """Gives a shard with 8 bytes overwritten, and its sound bytes."""
    project.fill()
    project.build()
    shard = shards.shard_paths(project.dataset)[0]
    sound = shard.read_bytes()
    shard.write_bytes(sound[:600] + b"XXXXXXXX" + sound[608:])
    return shard, sound


@pytest.mark.parametrize("name", ["pretrain", "out/datasets/pretrain"])
def test_a_build_mends_what_verify_found(project, call, damaged, name):
    shard, sound = damaged
    assert call("verify", name)[0] == 1
    (stale,) = call("status")[2]["stale"]
    assert stale["reason"].startswith(f"{shard.name} is damaged")
    assert names(project.build().built) == ["pretrain/shards"]
    assert shard.read_bytes() == sound
    assert project.build().built == []


def test_a_change_that_keeps_the_build_mends_it_too(project, call, damaged):
    shard, sound = damaged
    call("verify", "pretrain")
    project.configure(dataset={"max_epochs": 2})
    project.build()
    assert shard.read_bytes() == sound


@pytest.mark.slow
def test_a_shard_that_was_restored_is_current_after_verify(project, call, damaged):
    shard, sound = damaged
    call("verify", "pretrain")
    shard.write_bytes(sound)
    assert call("verify", "pretrain")[0] == 0
    assert project.build().built == []
