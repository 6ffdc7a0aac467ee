"""S3 has no links, so a build in segments gives its trainers lists."""

import gc
import json
import os
import posixpath
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from braceexpand import braceexpand

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built
from dataprep_assets_tests.support.handover import flags_of, lines_for
from dataprep_assets_tests.support.segments import segmented, texts

pytestmark = pytest.mark.slow
DATASET = "bucket/out/datasets/pretrain"
# This stands in for the two forms of `aws s3 cp` that the build prints.
AWS = f"""#!{sys.executable}
import os, sys, boto3
bucket, _, key = sys.argv[3].removeprefix("s3://").partition("/")
data = boto3.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()
os.makedirs(os.path.dirname(sys.argv[4]) or ".", exist_ok=True)
(sys.stdout.buffer if sys.argv[4] == "-" else open(sys.argv[4], "wb")).write(data)
"""


def on_both(project, call, files, **settings):
    """Builds on the disk and then on S3, and returns the second summary."""
    built(segmented(project, files, 3000, **settings))
    project.configure(output="s3://bucket/out")
    status, said, _ = call("build")
    assert status == 0, said
    return said


def test_tars(project, call, s3):
    said = on_both(project, call, 16, validation=0.3, sequences_per_shard=50, keep_builds=1)
    assert s3.cat(f"{DATASET}/manifest.jsonl") == (project.dataset / "manifest.jsonl").read_bytes()
    expected = [path.read_bytes() for path in shards.shard_paths(project.dataset)]
    flags = flags_of(*lines_for(said, "open_lm"))
    folder = posixpath.dirname(manifest := flags["--dataset-manifest"][0])
    rows = map(json.loads, s3.cat(manifest).splitlines())
    assert [s3.cat(f"{folder}/{row['shard']}.tar") for row in rows] == expected
    held_out = [s3.cat(shlex.split(url)[3]) for url in braceexpand(*flags["--val-data"])]
    assert sorted(held_out) == sorted(
        map(Path.read_bytes, shards.shard_paths(project.dataset / "validation"))
    )
    files = eval(
        *lines_for(said, "Hugging Face's"), {"load_dataset": lambda _, data_files: data_files}
    )
    assert sorted(s3.cat(tar) for pattern in files["train"] for tar in s3.glob(pattern)) == sorted(
        expected
    )

    loader = eval(*lines_for(said, "PyTorch"))
    on_disk = TokenLoader(project.dataset, batch_size=8, masks=True)
    assert next(iter(loader))["labels"].equal(next(iter(on_disk))["labels"])
    del loader
    gc.collect()
    before = set(s3.glob(f"{DATASET}/segments/*/*.tar"))
    project.write("0.jsonl", texts(99))
    s3.log.clear()
    assert call("build")[0] == 0
    rows = map(json.loads, s3.cat(f"{DATASET}/manifest.jsonl").splitlines())
    after = {f"{DATASET}/{row['shard']}.tar" for row in rows}
    assert set(s3.glob(f"{DATASET}/segments/*/*.tar")) == after
    assert after & before
    assert not any(r.method == "PUT" and r.path[1:] in before for r in s3.log)
    assert (
        call("verify", "pretrain")[0]
        == call("trace", "pretrain", "--document", "1.jsonl:1")[0]
        == 0
    )


def test_the_copy_of_whole_documents_has_every_shard(project, call, s3, tmp_path, monkeypatch):
    said = on_both(project, call, 8, format="megatron")
    (aws := tmp_path / "aws").write_text(AWS)
    aws.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    subprocess.run(["bash", "-ec", "\n".join(lines_for(said, "a copy"))], check=True)
    prefixes = flags_of(*lines_for(said, "Megatron"))["--data-path"]
    assert len(prefixes) > 2
    for prefix, stored in zip(prefixes, shards.shard_paths(project.dataset), strict=True):
        for suffix in (".bin", ".idx"):
            assert Path(prefix + suffix).read_bytes() == stored.with_suffix(suffix).read_bytes()
