"""Output that an earlier version stored. The folders in stored/ are never made again."""

import shutil
from pathlib import Path

import pytest

from dataprep_assets.shards.builds import open_build
from dataprep_assets.shards.verify import verify
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import names

STORED = Path(__file__).parent.parent / "stored"


@pytest.fixture(params=["v1"])
def stored(request, project):
    shutil.copytree(STORED / request.param, project.folder, dirs_exist_ok=True)
    return project


def test_a_stored_build_is_sound_and_needs_no_work(stored):
    assert verify(open_build(locate(str(stored.dataset))), stored.pool) == []
    report = stored.build()
    assert (report.built, report.failed) == ([], [])


def test_stored_token_files_give_the_stored_shards_again(stored):
    before = shards.published_bytes(stored.dataset)
    shutil.rmtree(stored.dataset)
    assert names(stored.build().built) == ["pretrain/shards"]
    assert shards.published_bytes(stored.dataset) == before
