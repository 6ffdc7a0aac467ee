"""A list of datasets, which a loader reads in turn."""

import json
import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dataprep_assets.loader import TokenDataset, TokenLoader
from dataprep_assets_tests.loader.test_order import numbers, shapes, together
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.tars import write_tar
from dataprep_assets_tests.support.texts import documents


def numbered_stages(folder, sizes):
    """Manifests from elsewhere. The sequences of stage s start with 1000 s, 1000 s + 1, ..."""
    for stage, size in enumerate(sizes):
        members = [(f"{n}.txt", b"[%d, 0]" % (1000 * stage + n)) for n in range(size)]
        write_tar(folder / f"{stage}/{stage}.tar", members)
        row = {"shard": str(stage), "num_sequences": size}
        (folder / f"{stage}/manifest.jsonl").write_bytes(jsonl([row]))
    return [folder / f"{stage}/manifest.jsonl" for stage in range(len(sizes))]


@pytest.fixture
def staged(project):
    project.fill()
    project.add_corpus("code", documents(12, 5))
    project.anneal = project.add_dataset("anneal", sources=["code", "web"], format="npy")
    project.build()
    project.stages = [project.dataset, project.anneal]
    return project


def rows(batches):
    return [row for batch in batches for row in batch.tolist()]


def build_of(dataset):
    return shards.shard_paths(dataset)[0].parent


@settings(max_examples=30, derandomize=True)
@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=4),
    shapes,
    shapes,
    st.integers(0, 2),
    st.integers(0, 30),
)
def test_resuming_in_another_shape_gives_exactly_the_rest(sizes, first, second, epoch, steps):
    assume(sum(sizes) >= 20)
    with tempfile.TemporaryDirectory() as name:
        stages = numbered_stages(Path(name), sizes)
        order = [n for stage in stages for n in together(stage, 1, 1, epoch=epoch)[0]]
        before, state = together(stages, *first, epoch=epoch, steps=steps)
        after, _ = together(stages, *second, state, epoch)
        assert before + after == order[: len(before + after)]
        assert len(order) - len(before + after) < second[0] * second[1]


@pytest.mark.parametrize("position", [39, 40, 41])
def test_workers_resume_around_the_edge(tmp_path, position):
    stages = numbered_stages(tmp_path, [40, 70])
    order = [n for stage in stages for n in numbers(TokenLoader(stage))]
    before, state = together(stages, 1, 1, steps=position)
    after, _ = together(stages, 1, 3, state, workers=2)
    assert before + after == order[: len(order) - (len(order) - position) % 3]


def test_a_dataset_that_is_listed_twice_goes_on_to_its_next_epochs(tmp_path):
    a, b = numbered_stages(tmp_path, [30, 20])
    alone = [together(a, 1, 1, epoch=epoch)[0] for epoch in range(4)]
    assert together([a, a, b], 1, 1)[0][:60] == alone[0] + alone[1]
    assert together([a, a, b], 1, 1, epoch=1)[0][:60] == alone[2] + alone[3]


def test_a_list_of_tars_or_of_their_folders_is_one_shuffled_set(tmp_path):
    folders = [manifest.parent for manifest in numbered_stages(tmp_path, [50, 50])]
    order = numbers(TokenLoader(f"{tmp_path}/*/*.tar"))
    assert order != sorted(order, key=lambda number: number // 1000)
    assert numbers(TokenLoader(folders)) == order
    assert numbers(TokenLoader([folder / f"{folder.name}.tar" for folder in folders])) == order


def test_datasets_of_different_formats_come_in_turn(staged):
    first, second = map(shards.sequences, staged.stages)
    loaded = rows(TokenLoader(staged.stages))
    assert sorted(loaded[: len(first)]) == sorted(first) != loaded[: len(first)]
    assert sorted(loaded[len(first) :]) == sorted(second)
    others = [staged.dataset / "manifest.jsonl", build_of(staged.anneal)]
    assert rows(TokenLoader(others)) == loaded
    one, alone = TokenLoader([staged.dataset]), TokenLoader(staged.dataset)
    assert (rows(one), one.state_dict()) == (rows(alone), alone.state_dict())


def test_masks_are_each_stages_own_and_source_ids_index_one_list(staged):
    staged.settings["tokenizer"] = {"name": "tokenizer.json", "pad_token": "<|endoftext|>"}
    staged.settings["datasets"]["anneal"]["packing"] = "best_fit"
    whole = staged.add_dataset("whole", sources=["code"], format="megatron")
    assert staged.build().failed == []

    def named(shards, size):
        loader = TokenLoader(shards, size, masks=True, sources=True)
        batches, names = list(loader), [*loader.sources, "padding"]
        columns = [rows(b[key] for b in batches) for key in ("input_ids", "labels", "position_ids")]
        sources = [[names[n] for n in row] for row in rows(b["source_ids"] for b in batches)]
        return list(zip(*columns, sources, strict=True))

    stages = [*staged.stages, whole]
    expected = [row for stage in stages for row in named(stage, 1)]
    assert any("padding" in row[-1] for row in expected)
    assert named(stages, 7) == expected[: len(expected) // 7 * 7]
    assert TokenLoader(stages).sources == ["web", "code"]


def test_a_state_names_the_builds_to_resume_on(staged):
    loader, builds = TokenLoader(staged.stages), [str(build_of(s)) for s in staged.stages]
    list(islice(loader, 5))
    state = json.loads(json.dumps(loader.state_dict()))
    staged.add_corpus("code", documents(13, 6))
    staged.build()
    for stages in (staged.stages, builds[::-1], builds[0], [*builds, builds[0]]):
        with pytest.raises(ValueError, match="The state") as refusal:
            TokenLoader(stages).load_state_dict(state)
        assert str(refusal.value).endswith(f"To resume, open {builds}")
    resumed = TokenLoader(state["path"])
    resumed.load_state_dict(state)
    assert rows(resumed) == rows(loader)
    with pytest.raises(ValueError, match=f"has 1 stage, not 2. To resume, open {builds[0]}$"):
        resumed.load_state_dict(TokenLoader(builds[0]).state_dict())
    shutil.rmtree(builds[1])
    with pytest.raises(ValueError, match=f"That build was removed: {builds[1]}"):
        TokenLoader(staged.stages).load_state_dict(state)
    with pytest.raises(ValueError, match=f"That build was removed: {builds[1]}"):
        TokenLoader(builds)


def test_what_would_give_a_wrong_curriculum_is_refused(staged):
    with pytest.raises(ValueError, match="samples_per_epoch cannot be used with stages"):
        TokenLoader(staged.stages, samples_per_epoch=10)
    with pytest.raises(ValueError, match="TokenDataset cannot keep stages in order"):
        TokenDataset(staged.stages)
    for other in (staged.out / "datasets/aneal", staged.folder / "*.tar"):
        with pytest.raises(ValueError, match=r"read as stages.* is neither"):
            TokenLoader([staged.dataset, other])


def test_another_length_or_tokenizer_is_refused(staged):
    longer, old = staged.add_dataset("longer", seq_len=63), build_of(staged.dataset)
    staged.enlarge_vocabulary(3)
    staged.build()
    with pytest.raises(ValueError, match=r"same seq_len, but .* has 31 and .*longer.* has 63"):
        TokenLoader([staged.dataset, longer])
    with pytest.raises(ValueError, match=r"same tokenizer, but those of .*pretrain.* and .*anneal"):
        TokenLoader([old, staged.anneal])


RANK = """
import sys, torch.distributed
from dataprep_assets.loader import TokenLoader
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
input()
print(*TokenLoader(sys.argv[3:]).state_dict()["build"], flush=True)
input()
"""


@pytest.mark.slow
def test_ranks_on_either_side_of_a_publish_open_the_same_builds(staged, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    first, opened = [build_of(stage).name for stage in staged.stages], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    arguments = [tmp_path / "store", *staged.stages]
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, n, *arguments], **pipes) for n in "01"]
    for rank in ranks:
        print(file=rank.stdin)
        opened.append(next(line for line in rank.stdout if "Gloo" not in line).split())
        staged.fill("abc")
        staged.build()
    for rank in ranks:
        rank.communicate("\n")
    assert opened == [first, first]
    assert not {build_of(stage).name for stage in staged.stages} & set(first)


def traced_rows(spans):
    """The sequences that the spans name, read from the shards of their builds."""
    folders = {build.name: build for build in Path().glob("out/datasets/*/*/")}
    places = [(span["build"], int(span["key"])) for span in spans if span["start"] == 0]
    return [shards.sequences(folders[build])[key] for build, key in places]


def test_a_step_is_traced_to_the_loaders_batch(staged, call):
    stages = [staged.anneal, staged.dataset, staged.anneal]
    ranks = [TokenLoader(stages, 3, seed=5, rank=rank, world_size=2) for rank in (0, 1)]
    batches = []
    for epoch in (0, 1):
        for loader in ranks:
            loader.set_epoch(epoch)
        batches += map(rows, zip(*ranks, strict=True))
    edge, size = divmod(len(shards.sequences(staged.anneal)), 6)
    assert size, "no batch spans the edge"
    flags = ["anneal", "pretrain", "anneal", "--seed", "5", "--global-batch-size", "6", "--step"]
    for step in (0, edge, edge + 1, len(ranks[0]) - 1, len(ranks[0]) + edge):
        assert traced_rows(call("trace", *flags, str(step))[2]) == batches[step]
    assert call("trace", *flags, "0", "--samples-per-epoch", "12")[0] == 2


def test_a_state_is_traced_in_its_own_builds_after_a_new_build_and_a_move(
    staged, call, monkeypatch
):
    loader = TokenLoader(staged.stages, 6, seed=2)
    edge = len(shards.sequences(staged.dataset)) - 2
    loader.load_state_dict(loader.state_dict() | {"position": edge})
    torch.save({"loader": loader.state_dict()}, staged.folder / "saved")
    expected, old = next(iter(loader)).tolist(), shards.sequences(staged.anneal)
    by_key = call("trace", "anneal", str(len(old) - 1))[2]
    staged.fill("abc")
    staged.add_dataset("other", seed=9)
    staged.build()
    monkeypatch.chdir(staged.folder.rename(staged.folder.with_name("moved")))
    for names in (["pretrain"], ["anneal"], ["pretrain", "anneal"], ["out/datasets/anneal"]):
        assert traced_rows(call("trace", *names, "--state", "saved")[2]) == expected
    assert call("trace", "anneal", str(len(old) - 1), "--state", "saved")[2] == by_key
    spans = call("trace", "pretrain", "anneal", "--state", "saved", "--document", "web/a.jsonl:2")[
        2
    ]
    assert len({span["build"] for span in spans}) == 2
    assert "none of them is in" in call("trace", "other", "--state", "saved")[1]
    assert "which is not in" in call("trace", "anneal", "pretrain", "--state", "saved")[1]
    assert "has 2 stages" in call("trace", "pretrain", "anneal", "other", "--state", "saved")[1]
