"""An upgrade can be killed at any point, and leaves trainers and other commands alone."""

import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataprep_assets.errors import DataprepError
from dataprep_assets.loader import TokenLoader
from dataprep_assets.storage import stored
from dataprep_assets.storage.leases import Process
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.stored import redone, restore, trainers_files


def upgrade(project):
    graph = project.graph()
    graph.upgrade(graph)


def contents(project):
    """All files but the leftovers of a crash and the hashes of inputs, whose times differ."""
    files = (file for file in project.out.rglob("*") if file.is_file() and file.suffix != ".tmp")
    paths = {str(file.relative_to(project.out)): file for file in files}
    passed_over = ("cache/runs/", "cache/raw/", "cache/tokenizers/")
    return {
        path: file.read_bytes() for path, file in paths.items() if not path.startswith(passed_over)
    }


class Killed(BaseException):
    pass


def kill_at(patch, number):
    """Let this many changes to files happen, and none after them, not even for cleaning up."""
    changes = itertools.count()

    def guarded(change):
        def call(path, *arguments):
            if "/cache/runs/" not in str(path) and next(changes) >= number:
                raise Killed
            return change(path, *arguments)

        return call

    for name in ("replace", "unlink", "link"):
        patch.setattr(os, name, guarded(getattr(os, name)))


@pytest.mark.parametrize("name", ["v1", "v1_faults_release_0.2"])
@pytest.mark.parametrize("every", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_an_upgrade_that_is_killed_at_any_point_ends_as_one_that_is_not(project, name, every):
    upgrade(restore(project, name))
    expected, kept = contents(project), {task.label for task in project.survey() if task.current}
    for number in itertools.count(0, every):
        shutil.rmtree(project.out)
        before = trainers_files(restore(project, name))
        try:
            with pytest.MonkeyPatch.context() as patch:
                kill_at(patch, number)
                upgrade(project)
            break
        except Killed:
            pass
        shards = {path: data for path, data in before.items() if not path.startswith("models/web")}
        assert trainers_files(project).items() >= shards.items()
        assert {task.label for task in project.survey() if task.current} == kept, number
        # What a kill leaves of an old entry is garbage for gc.
        assert contents(project).items() >= expected.items(), number
    assert number > 20


def test_a_trainer_reads_on_while_its_folder_is_upgraded(project):
    restore(project, "v1")
    expected = [batch["labels"].tolist() for batch in TokenLoader(project.dataset, masks=True)]
    batches = iter(TokenLoader(project.dataset, masks=True))
    first = next(batches)
    assert redone(project.build("pretrain")) == []
    assert [batch["labels"].tolist() for batch in (first, *batches)] == expected


def test_a_stored_build_keeps_the_version_that_its_trainers_can_read(project):
    restore(project, "v1").build("pretrain")
    assert project.info()["format_version"] == 1
    project.put("new.jsonl", b'{"text": "the heron waits by the river"}\n')
    project.build("pretrain")
    assert project.info()["format_version"] == 2


def test_two_commands_may_start_at_once(project):
    restore(project, "v1")
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(upgrade, [project] * 2))
    assert redone(project.build()) == []


def test_a_lost_record_of_the_upgrade_brings_no_wrong_result_back(project):
    current = {task.label for task in restore(project, "v1_faults").survey() if task.current}
    (project.out / "cache/format.json").unlink()
    assert {task.label for task in project.survey() if task.current} == current


def test_it_is_done_once(project, caplog):
    upgrade(restore(project, "v1"))
    times = {file: file.stat().st_mtime_ns for file in project.out.rglob("*")}
    upgrade(project)
    assert {file: file.stat().st_mtime_ns for file in project.out.rglob("*")} == times
    assert caplog.text.count("upgrading") == 1


def test_a_corpus_that_is_out_of_reach_is_upgraded_when_it_is_back(project):
    restore(project, "v1").raw.rename(project.folder / "away")
    assert project.build("web").failed
    (project.folder / "away").rename(project.raw)
    assert redone(project.build()) == []


def test_it_waits_for_no_build_of_an_earlier_version_but_says_so(project):
    lease = locate(f"{restore(project, 'v1').out}/cache/runs/build-{'0' * 16}.json")
    stored.publish(lease, Process.this(), 1)
    with pytest.raises(DataprepError, match="an earlier dataprep is working"):
        upgrade(project)


def test_a_later_format_is_refused(project):
    upgrade(restore(project, "v1"))
    (project.out / "cache/format.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(DataprepError, match="Upgrade dataprep"):
        project.survey()


@pytest.mark.slow
def test_a_folder_on_s3_is_upgraded(project, s3):
    restore(project, "v1")
    s3.put(f"{project.out}/", "bucket/out", recursive=True)
    file = project.folder / "dataprep.yaml"
    file.write_text(file.read_text() + "output: s3://bucket/out\n")
    current = {task.step.name for task in project.survey() if task.current}
    assert current >= {"web/tokens", "web/entropy_model", "web/entropies", "pictures/index"}
