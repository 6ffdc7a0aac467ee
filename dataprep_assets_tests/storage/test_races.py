"""What is cached under a hash came from the bytes that have that hash."""

import subprocess
import sys

import pytest

from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.background import updating
from dataprep_assets.errors import FileChangedError
from dataprep_assets.shards import reusing
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.project import jsonl, wait_for

OURS, OTHER = jsonl([{"text": "ours"}]), jsonl([{"text": "else"}])


def listed(project, pattern):
    (file,) = list_inputs([pattern], str(project.folder), locate(str(project.out))).files
    return file


def test_a_link_that_is_moved_back_during_the_read_gives_no_other_content(project):
    project.put("ours/a.jsonl", OURS)
    ours = (project.raw / "ours/a.jsonl").stat().st_ctime_ns
    wait_for(lambda: project.put("other/a.jsonl", OTHER).stat().st_ctime_ns != ours)
    link = project.folder / "link"
    link.symlink_to("raw/ours")
    file = listed(project, "link")
    link.unlink()
    link.symlink_to("raw/other")
    with pytest.raises(FileChangedError), file.open() as stream:
        link.unlink()
        link.symlink_to("raw/ours")
        stream.read()


def test_an_object_that_is_restored_during_the_read_gives_no_other_content(project, s3):
    s3.pipe("bucket/raw/a.jsonl", OURS)
    file = listed(project, "s3://bucket/raw")
    s3.pipe("bucket/raw/a.jsonl", OTHER)
    with pytest.raises(FileChangedError):
        next(read_blocks(file, Reading(["text"])))
    s3.pipe("bucket/raw/a.jsonl", OURS)
    assert next(read_blocks(file, Reading(["text"]))).records == [{"text": "ours"}]


def test_ids_that_change_during_a_build_of_documents_are_not_published(project, monkeypatch):
    project.put("a.jsonl", jsonl([{"id": "old", "text": "same"}]))
    project.configure(dataset={"format": "documents"})
    write = reusing.write_shards

    def change_first(*arguments):
        project.put("a.jsonl", jsonl([{"id": "newer", "text": "same"}]))
        return write(*arguments)

    monkeypatch.setattr(reusing, "write_shards", change_first)
    (failure,) = project.build().failed
    assert "a.jsonl: the file changed" in failure.reason
    assert not (project.dataset / "manifest.jsonl").exists()


def test_gc_leaves_the_cache_until_a_build_is_recorded(project):
    project.fill()
    with updating(project.graph(), Request()) as events:
        list(events)
        project.configure(corpus={"separator": " "})
        assert "A build is running" in collect(project.graph(), None, dry_run=False).spared


RANK = """
import sys, torch.distributed
from dataprep_assets.loader import TokenLoader
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
input()
loader = TokenLoader(sys.argv[3])
print(loader.state_dict()["build"], flush=True)
input()
"""


@pytest.mark.slow
def test_ranks_on_either_side_of_a_publish_open_one_build(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    project.fill()
    project.build()
    first = project.info()["build"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-c", RANK]
    ranks = [
        subprocess.Popen([*command, n, tmp_path / "store", project.dataset], **pipes) for n in "01"
    ]
    opened = []
    for rank in ranks:
        print(file=rank.stdin)
        opened.append(next(line for line in rank.stdout if "Gloo" not in line).strip())
        project.fill("abc")
        project.build()
    for rank in ranks:
        rank.communicate("\n")
    assert opened == [first, first]
    assert project.info()["build"] != first
