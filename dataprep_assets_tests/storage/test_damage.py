"""Damaged files are found, and made again. None reaches an output."""

import random
import shutil

import pytest

from dataprep_assets.engine.maintain.verification import verify_project
from dataprep_assets.engine.model.step import no_display
from dataprep_assets.errors import LoaderError
from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import damage, shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents

# Each of these costs a model's work, so each kind gets only one of the damages.
SLOW = ("cache/entropies/", "cache/entropy_model/", "models/")


def verified(project):
    return verify_project(project.graph(), [], project.pool, no_display).damaged


@pytest.mark.slow
def test_verify_and_build_undo_any_damage_to_any_kind_of_file(project):
    damage.fill_with_every_kind(project.folder)
    assert project.build().failed == []
    assert verified(project) == []
    clean, chance = damage.contents(project.out), random.Random(0)
    kinds = list(damage.files_by_kind(project.out))
    assert len(kinds) > 70
    for number, kind in enumerate(kinds):
        first = number % len(damage.DAMAGES)
        some = [damage.flip] if kind.startswith(SLOW) else {damage.flip, damage.DAMAGES[first]}
        for harm in sorted(some, key=damage.DAMAGES.index):
            file = chance.choice(damage.files_by_kind(project.out)[kind])
            harm(file, chance)
            path = str(file.relative_to(project.out))
            is_noticed = bool(verified(project)) or any(not t.current for t in project.survey())
            case = f"{harm.__name__} {path}"
            if clean.get(path) and "/rejects/" not in path and "/tokenizers/" not in path:
                assert is_noticed, case
            assert [task.reason for task in project.build().failed] == [], case
            now = damage.contents(project.out)
            assert [p for p in clean.keys() | now.keys() if now.get(p) != clean.get(p)] == [], case
    assert verified(project) == []


@pytest.mark.parametrize("harm", [damage.empty, damage.flip])
def test_a_damaged_list_of_leaks_is_searched_for_again(project, harm):
    leaked = "one two three four five six seven eight nine ten eleven twelve thirteen"
    project.fill("a")
    project.put("b.jsonl", jsonl([{"text": f"{leaked} {n}"} for n in range(10)]))
    project.put("../evals.jsonl", jsonl([{"text": leaked}]))
    project.configure(dataset={"decontaminate": "evals.jsonl"})
    project.build()
    harm(
        max(project.out.glob("cache/leaks/*.leaks"), key=lambda f: f.stat().st_size),
        random.Random(1),
    )
    project.write("c.jsonl", documents(5, seed=7))
    result = project.build()
    assert project.published() == project.expected()
    assert len(result.mended) == 1


@pytest.mark.parametrize("harm", [damage.cut, damage.flip])
def test_a_damaged_cache_file_never_replaces_a_sound_output(project, harm):
    project.fill("a")
    project.put("../chat.jsonl", jsonl({"prompt": f"Q{n}", "completion": "A"} for n in range(20)))
    project.configure(instruct={"chat": {"files": "chat.jsonl"}})
    project.build()
    published = project.out / "instruct/chat/conversations/chat.jsonl"
    sound = published.read_bytes()
    harm(next(project.out.glob("cache/validated/*.conversations")), random.Random(1))
    (project.out / "instruct/chat/faults/chat.parquet").unlink()
    assert project.build().failed == []
    assert published.read_bytes() == sound


@pytest.mark.parametrize("pattern", ["*.tokens", "*.done-*"])
@pytest.mark.parametrize("harm", [damage.cut, damage.flip])
def test_one_build_mends_several_token_files_with_a_note(project, call, harm, pattern):
    project.fill("abcd")
    project.build()
    for file in sorted(project.out.glob(f"cache/tokens/{pattern}"))[:3]:
        harm(file, random.Random(2))
    project.configure(dataset={"seed": 1, "dedup": "exact"})
    status, messages, report = call("build")
    assert status == 0
    assert [task["asset"] for task in report["built"]].count("web/tokens") == 3
    assert messages.count("It was made again.") == 3
    assert project.published() == project.expected()


def test_status_sees_a_cut_token_file(project):
    project.fill("ab")
    project.build()
    damage.cut(next(project.out.glob("cache/tokens/*.tokens")), random.Random(0))
    (stale,) = (task for task in project.survey() if task.damaged)
    assert "is damaged" in stale.reason


@pytest.mark.parametrize("pattern", ["*.json", "*.tokenizers"])
@pytest.mark.slow
def test_a_damaged_tokenizer_is_resolved_again(project, pattern):
    project.fill("a")
    project.build()
    damage.flip(next(project.out.glob(f"cache/tokenizers/{pattern}")), random.Random(3))
    project.fill("ab")
    assert "It was made again." in project.run("build").stderr
    assert project.published() == project.expected()


def test_a_receipt_that_only_the_recording_reads_is_mended_too(project, call):
    project.fill("a")
    project.build()
    damage.flip(next(project.out.glob("cache/tokens/*.done-*")), random.Random(4))
    status, _, report = call("build")
    assert status == 0
    assert "web/tokens" in [task["asset"] for task in report["built"]]


@pytest.mark.slow
def test_verify_without_a_name_reports_to_status_and_build(project, call):
    project.fill("a")
    project.put("../chat.jsonl", jsonl([{"prompt": "Q", "completion": "A"}]))
    project.configure(instruct={"chat": {"files": "chat.jsonl"}})
    project.build()
    assert call("verify")[0] == 0
    damage.flip(project.out / "instruct/chat/conversations/chat.jsonl", random.Random(0))
    for arguments in (["verify"], ["verify", "chat"]):
        status, _, found = call(*arguments)
        assert status == 1
        assert [fault["file"] for fault in found["faults"]] == [
            "instruct/chat/conversations/chat.jsonl"
        ]
    (stale,) = call("status")[2]["stale"]
    assert stale["reason"].startswith("instruct/chat/conversations/chat.jsonl is damaged")
    project.build()
    assert call("verify")[0] == 0


@pytest.mark.parametrize("name", ["extents.bin", "files.json", "contaminated.jsonl", "report.html"])
def test_a_copied_build_is_verified_without_its_cache(project, call, tmp_path, name):
    shutil.copytree(damage.STORED / "out/datasets/mixed", copy := tmp_path / "copy")
    assert call("verify", str(copy))[0] == 0
    next(copy.glob(f"*/{name}")).write_bytes(b"")
    assert name in [fault["file"] for fault in call("verify", str(copy))[2]["faults"]]


@pytest.mark.parametrize("filler", [b"\xff", b"\0"])
def test_the_loader_refuses_an_overwritten_megatron_shard(project, filler):
    project.fill(count=60)
    project.configure(dataset={"format": "megatron"})
    project.build()
    build = shards.shard_paths(project.dataset)[0].parent
    assert len(list(TokenLoader(project.dataset))) > 100
    with (build / "shard-0000000.bin").open("r+b") as file:
        file.seek(1000)
        file.write(filler * 4096)
    with pytest.raises(LoaderError, match="is damaged"):
        list(TokenLoader(project.dataset))


def test_a_description_is_verified_while_its_dataset_waits(project):
    project.fill("a")
    project.build()
    next(project.out.glob("cache/tokens/*.tokens")).unlink()
    card = next(project.dataset.glob("*/report.html"))
    sound = card.read_bytes()
    card.write_bytes(sound.replace(b"Data card", b"Data cart"))
    verified(project)
    project.build()
    assert card.read_bytes() == sound
