import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from dataprep_assets.cli.commands import entropies, validate, verify
from dataprep_assets.cli.main import main
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.project.settings import ComputeSettings
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets_tests.support.pools import Borrowed, WarmPool
from dataprep_assets_tests.support.project import Project
from dataprep_assets_tests.support.texts import train_small_tokenizer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in ("DAGSTER_HOME", "DATAPREP_PROJECT", "AWS_PROFILE"):
    os.environ.pop(name, None)
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

# Builds sync every file that they write, which costs nothing in memory.
if os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 8 << 30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


@pytest.fixture(scope="session")
def pool():
    with WarmPool(2) as shared:
        yield shared


@pytest.fixture(scope="session")
def small_tokenizer():
    return train_small_tokenizer()


@pytest.fixture
def project(tmp_path, small_tokenizer, pool):
    """A corpus `web` in raw/, with no files yet, and a dataset `pretrain` of it."""
    return Project(tmp_path / "project", small_tokenizer, pool)


@pytest.fixture
def small_shards(monkeypatch):
    """Ends the shards of whole documents after 2,000 ids. The driver alone decides that."""
    for name in ("megatron", "llmc"):
        monkeypatch.setattr(type(FORMATS[name]), "shard_ids", 2000)


@pytest.fixture(scope="session")
def real_data():
    if not os.getenv("DATAPREP_REAL_DATA"):
        pytest.skip("DATAPREP_REAL_DATA names no folder of public data")
    return Path(os.environ["DATAPREP_REAL_DATA"])


@pytest.fixture(scope="session")
def hub():
    """Gives the folder of a tokenizer on the hub, or skips the test if the hub lacks it."""
    from huggingface_hub import snapshot_download

    def folder(name):
        try:
            patterns = ["tokenizer*", "special_tokens_map.json", "config.json", "vocab.json"]
            return Path(snapshot_download(name, allow_patterns=[*patterns, "merges.txt"]))
        except Exception as error:
            answer = getattr(error.__cause__ or error, "response", None)
            if os.getenv("CI") and getattr(answer, "status_code", None) not in (403, 404):
                raise
            pytest.skip(f"cannot download {name}: {error}")

    return folder


@pytest.fixture(scope="session")
def s3_server():
    from dataprep_assets_tests.support.s3 import serving

    with serving() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A client of a server with an empty bucket. The product finds it through the environment."""
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.url)
    s3_server.fault = lambda request: None
    filesystem = s3fs.S3FileSystem(endpoint_url=s3_server.url, use_listings_cache=False)
    if filesystem.exists("bucket"):
        filesystem.rm("bucket", recursive=True)
    filesystem.mkdir("bucket")
    filesystem.log = s3_server.log
    return filesystem


@pytest.fixture(scope="session", autouse=True)
def index_cache(tmp_path_factory):
    os.environ["DATAPREP_INDEX_CACHE"] = str(tmp_path_factory.mktemp("indexes"))


@pytest.fixture
def call(project, monkeypatch, capsys):
    """Runs a command in this process, and gives its status, messages and JSON."""
    monkeypatch.chdir(project.folder)
    own_pool = Graph.pool

    def pool_without_project(workers):
        # Workers that are running already know nothing of a store that the test has set up.
        is_usual = not workers and "AWS_ENDPOINT_URL" not in os.environ
        return Borrowed(project.pool) if is_usual else ProcessPool(workers)

    def pool_of(graph):
        is_usual = graph.compute == ComputeSettings()
        return pool_without_project(None) if is_usual else own_pool(graph)

    monkeypatch.setattr(Graph, "pool", pool_of)
    for command in (entropies, validate, verify):
        monkeypatch.setattr(command, "ProcessPool", pool_without_project)

    def call(*arguments):
        status = main([*arguments, "--json"])
        out, err = capsys.readouterr()
        return status, err, json.loads(out)

    return call


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test names. Gzip's hold the time, so workers would disagree on them."""
    return argname if isinstance(val, bytes) else None
