import gzip
import json
import os
import subprocess
import sys
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil
import pytest
import torch

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.tars import numbered_shards, write_tar

EXAMPLE = Path(__file__).parents[2] / "examples" / "train.py"


def rows(batches):
    return sorted(row for batch in batches for row in batch.tolist())


@pytest.mark.parametrize("kind", ["json", "txt", "json.gz", "npy"])
def test_every_format_gives_the_reference_sequences(project, kind):
    project.fill()
    project.configure(dataset={"format": kind})
    project.build()
    assert rows(TokenLoader(project.dataset)) == project.expected()
    batch = next(iter(TokenLoader(project.dataset / "manifest.jsonl", batch_size=3)))
    assert (batch.shape, batch.dtype) == ((3, 32), torch.int64)


def test_a_loader_stays_on_its_build_and_another_builds_state_names_the_right_one(project):
    project.fill()
    project.build()
    loader, old = TokenLoader(project.dataset), project.expected()
    folder = project.dataset / project.info()["build"]
    first = list(islice(loader, 5))
    state = loader.state_dict()
    project.fill("abc")
    project.build()
    assert rows([*first, *loader]) == old
    with pytest.raises(ValueError, match=f"open {folder}$"):
        TokenLoader(project.dataset).load_state_dict(state)
    with pytest.raises(ValueError, match="seed=0, not 1"):
        TokenLoader(folder, seed=1).load_state_dict(state)
    resumed = TokenLoader(folder)
    resumed.load_state_dict(state)
    assert rows([*first, *resumed]) == old


def test_a_manifest_that_joins_two_builds_gives_both(project):
    lines, expected = b"", []
    for files in ("a", "ab"):
        project.fill(files)
        project.build()
        lines += (project.dataset / "manifest.jsonl").read_bytes()
        expected += project.expected()
    (project.dataset / "manifest.jsonl").write_bytes(lines)
    assert rows(TokenLoader(project.dataset)) == sorted(expected)


def test_one_changed_digit_is_never_trained_on(project):
    project.fill()
    project.build()
    shard = shards.shard_paths(project.dataset)[1]
    shard.write_bytes(shard.read_bytes().replace(b",1", b",2", 1))
    with pytest.raises(ValueError, match=r"shard-0000001\.tar, sequence 1: it is damaged"):
        list(TokenLoader(project.dataset, workers=1))


def test_dclms_shards_are_read_with_or_without_their_manifest(tmp_path):
    sequences = [[n, 7, 50_000] for n in range(6)]
    members = [(f"k{s[0]}.json.gz", gzip.compress(json.dumps(s).encode())) for s in sequences]
    write_tar(tmp_path / "00000001.tar", members[:4])
    write_tar(tmp_path / "00000002.tar", members[4:])
    assert rows(TokenLoader(tmp_path)) == sequences
    assert rows(TokenLoader(f"{tmp_path}/{{00000001..00000002}}.tar")) == sequences
    manifest = '{"shard": "00000001", "num_chunks": 4}\n{"shard": "00000002", "num_sequences": %d}'
    (tmp_path / "manifest.jsonl").write_text(manifest % 2)
    assert rows(TokenLoader(tmp_path)) == sequences
    (tmp_path / "manifest.jsonl").write_text(manifest % 3)
    with pytest.raises(ValueError, match="holds 2 sequences, but its manifest says 3"):
        list(TokenLoader(tmp_path))


@pytest.mark.parametrize(
    "member",
    [b"[1, '<|endoftext|>']", b"[1, 2.0]", b"[1, -2]", b"[[1, 2]]", b"[1,, 2]", b"[1 1, 2]",
     b"[1, ]", b"[ , 2]", b"[1, 2, 3]", b"[1, 2", b"", b"[1, 99999999999999999999]"],
)  # fmt: skip
def test_a_member_that_is_not_a_sequence_is_an_error(tmp_path, member):
    write_tar(tmp_path / "0.tar", [("a.txt", b"[1, 2]"), ("b.txt", member)])
    with pytest.raises(ValueError, match=r"0\.tar, sequence 2"):
        list(TokenLoader(tmp_path))


def test_tars_without_checksums_are_not_confused_with_others_of_their_size(tmp_path):
    tar = write_tar(tmp_path / "0.tar", [("a.txt", b"[1, 2]"), ("b.txt", b"[3, 4]")])
    loader = TokenLoader([tar])
    write_tar(tar, [("a.txt", b"[5, 6]"), ("b.txt", b"[7, 8]")])
    with pytest.raises(ValueError, match="has changed"):
        list(loader)
    with pytest.raises(ValueError, match="not those that the state was saved with"):
        TokenLoader(tar).load_state_dict(loader.state_dict())


def test_gnu_tars_hard_links_count_and_members_of_no_known_kind_are_an_error(tmp_path):
    (tmp_path / "a.json").write_text("[1, 2]")
    os.link(tmp_path / "a.json", tmp_path / "b.json")
    subprocess.run(["tar", "cf", "0.tar", "./a.json", "./b.json"], cwd=tmp_path, check=True)
    assert rows(TokenLoader(tmp_path)) == [[1, 2]] * 2
    write_tar(tmp_path / "1.tar", [("a.pyd", b"pickle")])
    with pytest.raises(ValueError, match="holds pyd members"):
        TokenLoader(tmp_path)


def test_each_foreign_shard_on_s3_is_scanned_once_among_workers(tmp_path, s3):
    s3.put(str(numbered_shards(tmp_path, [64, 64])), "bucket/theirs", recursive=True)
    s3.log.clear()
    assert len(rows(TokenLoader("s3://bucket/theirs", 16, workers=2))) == 128
    size = sum(tar.stat().st_size for tar in tmp_path.glob("*.tar"))
    assert sum(request.sent for request in s3.log) <= 2 * size


def test_missing_truncated_and_absent_shards_are_errors(tmp_path):
    with pytest.raises(ValueError, match=r"matches no \.tar file"):
        TokenLoader(tmp_path / "none")
    numbered_shards(tmp_path, [5, 5])
    os.truncate(tmp_path / "1.tar", 4096)
    with pytest.raises(ValueError, match=r"1\.tar: the tar is truncated"):
        list(TokenLoader(tmp_path))
    (tmp_path / "1.tar").unlink()
    with pytest.raises(ValueError, match=r"1\.tar, which is missing"):
        TokenLoader(tmp_path)


def test_on_s3_a_batch_takes_few_requests_and_resuming_reads_nothing_earlier(project, s3):
    project.fill(count=1000)
    project.configure(dataset={"seq_len": 255, "sequences_per_shard": 200})
    project.build()
    s3.put(str(project.dataset), "bucket/pretrain", recursive=True)
    loader = TokenLoader("s3://bucket/pretrain", 16)
    expected = list(TokenLoader(project.dataset, 16))
    loader.load_state_dict(loader.state_dict() | {"position": 16 * (len(loader) - 20)})
    s3.log.clear()
    assert rows(loader) == rows(expected[-20:])
    used = sum(len(json.dumps(row, separators=",:")) for row in rows(expected[-20:]))
    assert len(s3.log) <= 4 * 20
    assert sum(request.sent for request in s3.log) <= 2 * used
    assert rows(islice(TokenLoader("s3://bucket/pretrain", 16, workers=2), 4)) == rows(expected[:4])


@pytest.mark.slow
def test_training_killed_on_two_processes_resumes_on_one_and_sees_each_sequence_once(project):
    project.fill()
    project.build()
    command = [str(EXAMPLE), "out/datasets/pretrain", "run", "--vocabulary", "602"]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--standalone"]
    launcher += ["--local-addr", "127.0.0.1"]
    options = {"program": sys.executable, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
    process = project.start(*launcher, *command, **options)
    lines = list(islice(process.stdout, 12))
    for victim in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    lines += process.stdout.readlines()
    process.wait()
    saved = torch.load(project.folder / "run/checkpoint.pt")["loader"]["position"]
    steps = [step for step in map(json.loads, lines) if step["position"] <= saved]
    resumed = project.run(*command, "--batch-size", "1", **options).stdout.splitlines()
    assert len(steps) >= 10
    assert len(resumed) >= 10
    steps += map(json.loads, resumed)
    expected = [zlib.crc32(torch.tensor(ids).numpy().tobytes()) for ids in project.expected()]
    assert sorted(checksum for step in steps for checksum in step["seen"]) == sorted(expected)
    assert sum(step["loss"] for step in steps[-10:]) < sum(step["loss"] for step in steps[:10])


@pytest.mark.slow
def test_importing_the_loaders_imports_no_dagster():
    check = "import sys, dataprep_assets.loader; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
