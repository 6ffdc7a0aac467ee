import os
import subprocess
import sys
import threading

import pytest

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage import stored
from dataprep_assets.storage.leases import Process, abandoned, holders, lease
from dataprep_assets.storage.locate import locate


@pytest.fixture(params=["local", "fsspec", "s3"])
def folder(request, tmp_path):
    if request.param == "s3":
        request.getfixturevalue("s3")
        return locate("s3://bucket/a folder")
    return locate(str(tmp_path) if request.param == "local" else f"memory://{tmp_path}")


def test_a_failed_write_leaves_the_earlier_content_and_nothing_else(folder):
    (folder / "a").write(b"old")
    with pytest.raises(ZeroDivisionError), (folder / "a").create() as stream:
        stream.write(b"half")
        raise ZeroDivisionError
    assert (folder / "a").read() == b"old"
    assert folder.names() == ["a"]


@pytest.mark.parametrize("size", [10, 4 << 20])
def test_a_file_that_the_disk_does_not_take_never_appears(tmp_path, monkeypatch, size):
    def fail(descriptor):
        raise OSError("Input/output error")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="Input/output"):
        locate(str(tmp_path / "a")).write(bytes(size))
    assert os.listdir(tmp_path) == []


def test_a_disks_error_counts_even_if_only_an_early_sync_gets_it(tmp_path, monkeypatch):
    failed = threading.Event()

    def fail_once(descriptor):
        if not failed.is_set():
            failed.set()
            raise OSError("Input/output error")

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="Input/output"), locate(str(tmp_path / "a")).create() as file:
        file.write(bytes(4 << 20))
        assert failed.wait(60)
    assert os.listdir(tmp_path) == []


def test_listing_ranges_and_removal(folder):
    (folder / "x[1]/y/a").write(b"0123456789")
    (folder / "b").write(b"")
    assert {path: stat.size for path, stat in folder.walk().items()} == {"x[1]/y/a": 10, "b": 0}
    assert list(folder.walk(1)) == ["b"]
    assert (folder / "x[1]/y/a").read_range(8, 5) == b"89"
    (folder / "x[1]").remove_tree()
    assert list(folder.walk()) == ["b"]
    assert (folder / "none").names() == []
    assert (folder / "none").stat() is None


def test_a_pipe_can_be_read():
    reading, writing = os.pipe()
    os.write(writing, b"piped")
    os.close(writing)
    assert locate(f"/dev/fd/{reading}").read() == b"piped"
    os.close(reading)


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("abc")
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/linked").symlink_to(tmp_path / "data")
    (tmp_path / "raw/b").symlink_to(tmp_path / "data/a")
    (tmp_path / "raw/loop").symlink_to(tmp_path / "raw")
    files = locate(str(tmp_path / "raw")).walk()
    assert {path: stat.size for path, stat in files.items()} == {"linked/a": 3, "b": 3}


def test_a_newer_format_is_refused(folder):
    (folder / "a.json").write(b'{"format_version": 99, "host": "x", "pid": 1}')
    with pytest.raises(DataprepError, match=r"format version 99.*Upgrade"):
        stored.load(folder / "a.json", Process)


def test_a_lease_ends_with_its_process(tmp_path):
    folder = locate(str(tmp_path))
    with lease(folder, "build"):
        assert [holder.pid for holder in holders(folder, "build")] == [os.getpid()]
        assert abandoned(folder) == []
    assert folder.names() == []
    dies = (
        "import os, sys; from dataprep_assets.storage import leases, locate\n"
        "with leases.lease(locate.locate(sys.argv[1]), 'build'): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", dies, str(tmp_path)], check=True)
    assert holders(folder, "build") == []
    assert len(abandoned(folder)) == 1
