import shutil
import threading

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.storage.leases import lease
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.texts import documents


def files(project):
    return {str(path.relative_to(project.out)) for path in project.out.rglob("*") if path.is_file()}


def three_builds(project):
    ids = []
    for seed in range(3):
        project.write("a.jsonl", documents(20, seed))
        project.build()
        ids.append(project.info()["build"])
    return ids


def builds(project):
    return {path.name for path in project.dataset.iterdir() if path.is_dir()}


def token_files(project):
    return len(list(project.out.rglob("*.tokens")))


def test_builds_and_their_token_files_stay_without_keep(project):
    ids = three_builds(project)
    project.write("unused.jsonl", documents(5, seed=7))
    project.build("web")
    project.delete("unused.jsonl")
    assert token_files(project) == 4
    collect(project.graph(), None, dry_run=False)
    assert (builds(project), token_files(project)) == (set(ids), 3)
    assert project.build().built == []


def test_keep_spares_the_builds_that_were_current_last(project):
    ids = three_builds(project)
    project.write("a.jsonl", documents(20, 0))
    project.build()
    before = files(project)
    planned = collect(project.graph(), 2, dry_run=True).garbage
    assert files(project) == before
    collect(project.graph(), 2, dry_run=False)
    assert {str(project.out / name) for name in before - files(project)} == {
        one.file.url for one in planned
    }
    assert (builds(project), token_files(project)) == ({ids[0], ids[2]}, 2)
    assert project.build().built == []
    assert project.published() == project.expected()


def test_leftovers_go_and_other_peoples_files_stay(project):
    ids = three_builds(project)
    leftovers = {
        "cache/runs/build-0123456789abcdef/pretrain/0/0-0",
        "cache/tokens/.dataprep-0123456789abcdef.tmp",
        "datasets/pretrain/0123456789abcdef/shard-0000000.tar",
    }
    foreign = {
        "notes.txt",
        "cache/mine.tmp",
        "cache/runs/mine/log",
        "cache/tokens/backup.tokens",
        "cache/raw/web/notes",
        "datasets/README",
        "datasets/pretrain/backup/shard-0000000.tar",
        f"datasets/pretrain/{ids[0]}/notes.txt",
        "models/web/consolidated.pth",
    }
    for name in leftovers | foreign:
        (project.out / name).parent.mkdir(parents=True, exist_ok=True)
        (project.out / name).write_text("x")
    collect(project.graph(), 1, dry_run=False)
    assert files(project) & (leftovers | foreign) == foreign
    assert project.published() == project.expected()


def test_nothing_goes_while_a_build_runs(project):
    three_builds(project)
    with lease(project.graph().layout.runs, "build") as scratch:
        (scratch / "spill").write(b"x")
        before = files(project)
        assert "A build is running" in collect(project.graph(), 1, dry_run=False).spared
        assert files(project) == before


def test_a_build_waits_for_gc(project):
    project.fill()
    building = threading.Thread(target=project.build)
    with lease(project.graph().layout.runs, "gc"):
        building.start()
        building.join(1)
        assert not (project.out / "cache" / "raw").exists()
    building.join()
    assert sorted(shards.sequences(project.dataset)) == project.expected()


def test_a_missing_input_folder_does_not_make_its_cache_garbage(project):
    project.fill()
    project.build("web")
    shutil.rmtree(project.raw)
    assert "left alone" in collect(project.graph(), None, dry_run=False).spared
    assert token_files(project) == 2


def test_gc_forgets_an_emptied_folder_once_the_users_file_is_gone(project):
    project.fill("ab")
    project.build()
    (old,) = project.dataset.glob("?" * 16)
    (own := old / "notes.txt").write_text("mine")
    project.configure(dataset={"seed": 1})
    project.build()
    collect(project.graph(), keep=1, dry_run=False)
    assert own.exists()
    assert len(list(project.out.glob("cache/emptied/*"))) == 1
    own.unlink()
    collect(project.graph(), keep=None, dry_run=False)
    assert list(project.out.glob("cache/emptied/*")) == []
