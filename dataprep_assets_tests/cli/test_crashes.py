"""Real builds, killed, interrupted, starved of disk and run side by side."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess

import psutil
import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import Project, names, wait_for

SETTINGS = {"seq_len": 255, "sequences_per_shard": 50}


class Rebuild:
    """A project with a published build and changed inputs, and what the next build must be."""

    def __init__(self, project, twin):
        project.fill("a")
        project.configure(dataset=SETTINGS)
        project.build()
        self.old = shards.published_bytes(project.dataset)
        self.start = self.files(project)
        for name, texts in twin.texts.items():
            project.write(name, texts)
        self.new = shards.published_bytes(twin.dataset)
        self.total = len(self.files(twin))

    @staticmethod
    def files(project):
        return {os.path.join(at, name) for at, _, files in os.walk(project.out) for name in files}


@pytest.fixture(scope="module")
def twin(tmp_path_factory, small_tokenizer, pool):
    """The changed inputs, built without any mishap."""
    twin = Project(tmp_path_factory.mktemp("twin"), small_tokenizer, pool)
    twin.configure(dataset=SETTINGS)
    twin.fill("abcdef", count=1000)
    twin.build()
    return twin


@pytest.fixture
def rebuild(project, twin):
    return Rebuild(project, twin)


def workers(process):
    return wait_for(psutil.Process(process.pid).children)


def all_ended(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2, 3))])
def test_kill_9_loses_only_unfinished_work(project, rebuild, call, seed):
    # Each seed kills at another count of files written, from fingerprinting to publishing.
    point = (seed + random.Random(seed).random()) / 4 * (rebuild.total - 3)
    process = project.start("build")
    children = workers(process)
    while process.poll() is None and len(rebuild.files(project) - rebuild.start) < point:
        pass
    process.kill()
    process.communicate()
    wait_for(lambda: all_ended(children), 10)
    assert shards.published_bytes(project.dataset) in (rebuild.old, rebuild.new)
    finished = len(list(project.out.glob("cache/tokens/*.done-*"))) - 1
    if seed % 2:
        collect(project.graph(), None, dry_run=False)
        assert not list(project.out.rglob("*.tmp"))
    built = call("build")[2]["built"]
    assert sum(item["asset"] == "web/tokens" for item in built) == 6 - finished
    assert shards.published_bytes(project.dataset) == rebuild.new
    assert list(project.out.glob("cache/runs/*")) == []


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(project, rebuild):
    process = project.start("build")
    wait_for(lambda: len(list(project.out.glob("cache/tokens/*.tokens"))) > 1)
    workers(process)[0].kill()
    process.communicate()
    assert process.returncode == 0
    assert shards.published_bytes(project.dataset) == rebuild.new


@pytest.mark.parametrize("moment", ["importing", "recording"])
@pytest.mark.slow
def test_ctrl_c_leaves_no_process_and_no_failure(project, moment):
    project.fill("abcdefgh", count=3000)
    project.configure(tokenizer={"name": "tokenizer.json", "engine": "reference"})
    process = project.start(
        "build",
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    children = workers(process)
    if moment == "recording":
        wait_for(lambda: len(list(project.folder.glob(".dagster/history/runs/*.db"))) > 1)
    os.killpg(process.pid, signal.SIGINT)
    messages = process.communicate()[1]
    assert (process.returncode, "Traceback" in messages) == (130, False), messages
    assert all_ended(children)
    assert not any(item.failed for item in project.survey())
    assert list(project.out.glob("cache/runs/*")) == []


@pytest.mark.slow
def test_a_write_that_fails_leaves_the_last_build(project, rebuild):
    project.configure(dataset={"seq_len": 3})
    limit = (2 << 20,) * 2
    failed = project.json(
        "build", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )["failed"]
    assert [(item["asset"], item["reason"]) for item in failed] == [
        ("pretrain/shards", "File too large")
    ]
    assert shards.published_bytes(project.dataset) == rebuild.old
    project.configure(dataset={"seq_len": 255})
    assert names(project.build().built) == ["pretrain/shards"]
    assert shards.published_bytes(project.dataset) == rebuild.new


@pytest.mark.parametrize("size", ["600k", "3m"])
@pytest.mark.slow
def test_a_full_disk_leaves_the_last_build(project, rebuild, size):
    out = str(project.out)
    project.out.rename(project.folder / "saved")
    project.out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", out]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        shutil.copytree(project.folder / "saved", out, dirs_exist_ok=True)
        assert "No space left on device" in project.run("build", status=1).stderr
        assert shards.published_bytes(project.dataset) == rebuild.old
        subprocess.run(["mount", "-o", "remount,size=50m", out], check=True)
        project.run("build")
        assert shards.published_bytes(project.dataset) == rebuild.new
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


@pytest.mark.slow
def test_builds_side_by_side_corrupt_nothing(project, rebuild):
    processes = [project.start("build", "--json", "--workers", n) for n in "123"]
    for process in processes:
        out, messages = process.communicate()
        assert (process.returncode, json.loads(out).get("failed")) == (0, []), messages
    assert shards.published_bytes(project.dataset) == rebuild.new
    assert project.build().built == []
