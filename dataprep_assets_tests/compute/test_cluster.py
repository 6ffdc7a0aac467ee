import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import dataprep_assets
from dataprep_assets.compute.cluster import DaskPool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.errors import DataprepError
from dataprep_assets.loader import ImageTextLoader
from dataprep_assets_tests.entropy.test_files import GOLDEN, assert_is_the_originals, read
from dataprep_assets_tests.support.cluster import Cluster
from dataprep_assets_tests.support.project import jsonl, wait_for
from dataprep_assets_tests.support.tars import pairs, write_tar


@pytest.fixture
def cluster(tmp_path, s3):
    (tmp_path / "dask").mkdir()
    started = Cluster(tmp_path / "dask")
    yield started
    started.close()


def on_cluster(project, *names):
    with project.graph().pool() as pool:
        return project.build(*names, pool=pool)


@pytest.mark.slow
def test_s3_and_dask_give_the_same_bytes_of_every_kind_though_a_worker_is_killed(
    project, cluster, s3, monkeypatch
):
    project.fill("abcdef", count=300)
    project.put("../chat/a.jsonl", jsonl([{"prompt": "Hello", "completion": "Hi"}]))
    project.put("../bytes/x.chunk.00.jsonl", (GOLDEN / "docs.jsonl").read_bytes())
    write_tar(project.folder / "pics/0.tar", pairs(range(4)))
    shutil.copytree(GOLDEN / "hub", project.folder / "model")
    chosen = {"seq_len": 255, "keep": {"fraction": 0.9}, "validation": 0.05}

    def configure(root, **top):
        project.configure(
            dataset=chosen | {"sequences_per_shard": 200},
            output=f"{root}out",
            corpora={"web": {"files": f"{root}raw"}, "bytes": {"files": f"{root}bytes"}},
            instruct={"chat": {"files": f"{root}chat"}},
            image_text={"pics": {"files": f"{root}pics/*.tar"}},
            entropies={"bytes": {"model": f"{root}model", "threshold": 1.5}},
            **top,
        )

    for folder in ("raw", "chat", "bytes", "pics", "model"):
        s3.put(str(project.folder / folder), f"bucket/{folder}", recursive=True)
    victim, _ = cluster.add_workers(([], {}), (["--resources", "GPU=1"], {}))
    configure("")
    with ProcessPool(1) as alone:
        assert project.build("pretrain", "chat", pool=alone).failed == []
    configure("s3://bucket/", compute={"dask": cluster.address, "entropy_resources": {"GPU": 1}})
    # No task may fall back to a local worker.
    monkeypatch.setattr(ProcessPool, "submit", None)
    s3.log.clear()
    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(on_cluster, project)
        wait_for(lambda: building.done() or any(r.path.endswith(".tokens") for r in s3.log[:]))
        victim.kill()
        assert [item.reason for item in building.result().failed] == []
    for folder in ("datasets", "instruct"):
        files = [path for path in (project.out / folder).rglob("*") if path.is_file()]
        local = {f"bucket/out/{f.relative_to(project.out)}": f.read_bytes() for f in files}
        assert s3.cat(s3.find(f"bucket/out/{folder}")) == local
    (arrow,) = s3.glob("bucket/out/entropies/**/*.arrow")
    s3.get(arrow, str(project.folder / "o.arrow"))
    assert_is_the_originals(read(project.folder / "o.arrow"))
    texts = [text for _, (text,) in ImageTextLoader("s3://bucket/out/image_text/pics")]
    assert sorted(texts) == [f"number {n}" for n in range(4)]
    assert s3.find("bucket/out/cache/runs") == []
    assert not any(b"testing" in data for data in s3.cat(s3.glob("bucket/out/**/*.json")).values())


@pytest.mark.slow
def test_a_cluster_that_cannot_do_the_work_is_refused_before_any(project, cluster, tmp_path):
    project.fill()
    other = tmp_path / "other" / "dataprep_assets"
    shutil.copytree(Path(dataprep_assets.__file__).parent, other)
    (other / "new.py").write_text("# Another version.\n")
    (worker,) = cluster.add_workers(([], {"PYTHONPATH": str(other.parent)}))
    project.configure(compute={"dask": cluster.address})
    with pytest.raises(DataprepError, match=r"worker tcp.* has dataprep .*, and this is"):
        on_cluster(project)
    worker.kill()
    cluster.add_workers(([], {}))
    project.configure(output="memory://only-here")
    with pytest.raises(DataprepError, match="cannot see the output folder memory://only-here"):
        on_cluster(project)
    compute = {"dask": cluster.address, "entropy_resources": {"GPU": 1}}
    project.configure(output="out", compute=compute, entropies={"web": {}})
    report = on_cluster(project)
    assert [item.reason[:24] for item in report.failed] == ["no Dask worker has GPU=1"]
    assert project.published() == project.expected()

    project.configure(entropies={}, tokenizer={"name": "tokenizer.json", "engine": "reference"})
    project.fill("abcdefgh", count=2000)
    process = project.start("build")
    wait_for(lambda: len(list(project.out.glob("cache/tokens/*.tokens"))) > 2)
    cluster.scheduler.kill()
    messages = process.communicate()[1]
    assert (process.returncode, "Traceback" in messages) == (1, False), messages
    assert messages.count("was lost") == 1


def test_an_unreachable_scheduler_is_one_line(project, call, monkeypatch):
    monkeypatch.setattr("dataprep_assets.compute.cluster.CONNECT_SECONDS", 0.2)
    project.fill()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        project.configure(compute={"dask": f"tcp://127.0.0.1:{unused.getsockname()[1]}"})
        status, messages, _ = call("build")
    assert (status, messages.count("\n"), "cannot be reached" in messages) == (1, 1, True)


@pytest.mark.slow
def test_workers_that_join_late_are_used(cluster):
    cluster.add_workers(([], {}))
    with DaskPool(cluster.address, None, {}) as pool:
        pool.submit(os.getpid).result()
        cluster.add_workers((["--nthreads", "99"], {}))
        wait_for(lambda: pool.workers == 100)
        waiting = [pool.submit(partial(time.sleep, 600)) for _ in range(150)]
        client = pool._connection.client
        wait_for(lambda: sum(map(len, client.processing().values())) >= 100, 30)
    assert all(future.exception() for future in waiting)
