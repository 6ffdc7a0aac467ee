import ast
import hashlib
import json
import shutil
import subprocess
import tarfile

import pytest
import webdataset

from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.errors import SettingsError
from dataprep_assets.shards.builds.build import open_build
from dataprep_assets.shards.inspect.verify import verify
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support import shards

TAR_FORMATS = ["json", "txt", "json.gz", "npy"]


def faults(project):
    reported = verify(open_build(locate(str(project.dataset))), project.pool)
    return {fault.file: fault.problem for fault in reported}


@pytest.mark.parametrize("member", TAR_FORMATS)
def test_webdataset_and_gnu_tar_read_the_shards(project, member):
    project.fill()
    project.configure(dataset={"format": member})
    project.build()
    paths = [str(path) for path in shards.shard_paths(project.dataset)]
    samples = list(webdataset.WebDataset(paths, shardshuffle=False).decode())
    decode = ast.literal_eval if member == "txt" else list
    assert sorted(decode(sample[member]) for sample in samples) == project.expected()
    assert len({sample["__key__"] for sample in samples}) == len(samples)
    listed = subprocess.run(["tar", "-tf", paths[0]], capture_output=True, text=True, check=True)
    assert (listed.stdout.split(), listed.stderr) == ([f"{n:012}.{member}" for n in range(20)], "")
    assert faults(project) == {}


def test_headers_are_what_tarfile_writes(project, tmp_path):
    project.fill()
    project.build()
    path = shards.shard_paths(project.dataset)[0]
    with tarfile.open(path) as ours, tarfile.open(tmp_path / "t", "w", format=0) as theirs:
        for member in ours:
            info = tarfile.TarInfo(member.name)
            info.size = member.size
            theirs.addfile(info, ours.extractfile(member))
    assert path.read_bytes() == (tmp_path / "t").read_bytes()


def test_the_manifests_are_open_lms(project):
    project.fill()
    project.build()
    text, outer = (project.dataset / "manifest.jsonl").read_text(), shards.manifest(project.dataset)
    assert text.endswith("}\n")
    inner = shards.manifest(project.dataset / project.info()["build"])
    assert [entry["shard"] for entry in inner] == [f"shard-{n:07}" for n in range(len(outer))]
    assert sum(entry["num_sequences"] for entry in outer) == len(project.expected())
    for entry, path in zip(outer, shards.shard_paths(project.dataset), strict=True):
        assert entry["files"]["tar"]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("member", ["json", "json.gz"])
def test_one_and_three_workers_write_the_same_bytes(project, member):
    project.fill("abcd", count=200)
    project.write("copy.jsonl", project.texts["a.jsonl"])
    project.configure(dataset={"format": member, "sequences_per_shard": 300})
    builds = []
    for workers in (1, 3):
        shutil.rmtree(project.out, ignore_errors=True)
        with ProcessPool(workers) as pool:
            project.build(pool=pool)
        builds.append(shards.published_bytes(project.dataset))
    assert builds[0] == builds[1]
    assert project.published() == project.expected()


def test_another_seed_gives_another_order_of_the_same_sequences(project):
    project.fill()
    project.build()
    first = shards.sequences(project.dataset)
    project.configure(dataset={"seed": 1})
    project.build()
    assert shards.sequences(project.dataset) != first
    assert project.published() == sorted(first)


def test_the_tail_is_dropped_and_counted_or_padded_with_the_tokenizers_own_id(project):
    project.write("a.jsonl", ["one two three four five six seven eight nine ten"])
    ids = project.ids(project.texts["a.jsonl"][0])
    project.configure(dataset={"seq_len": len(ids) - 4})
    project.build()
    assert (project.published(), project.info()["dropped_tokens"]) == ([ids[:-3]], 3)
    project.configure(dataset={"last_sequence": "pad"})
    project.build()
    padding = [project.tokenizer.token_to_id("<|padding|>")] * (len(ids) - 6)
    assert project.published() == sorted([ids[:-3], ids[-3:] + padding])
    assert project.info()["padding_tokens"] == len(padding)
    project.configure(tokenizer="mistral-v3")
    with pytest.raises(SettingsError, match=r"Set tokenizer\.pad_token"):
        project.build()


def test_verify_names_each_damaged_file(project):
    project.fill()
    project.build()
    flipped, cut, gone, *_ = shards.shard_paths(project.dataset)
    flipped.write_bytes(flipped.read_bytes().replace(b",1", b",2", 1))
    cut.write_bytes(cut.read_bytes()[:-1024])
    gone.unlink()
    problems = faults(project)
    assert list(problems) == [flipped.name, cut.name, gone.name]
    assert "checksum" in problems[flipped.name]


def test_verify_checks_the_counts(project):
    project.fill()
    project.build()
    file = project.dataset / project.info()["build"] / "dataset.json"
    file.write_text(json.dumps(project.info() | {"sequences": project.info()["sequences"] + 1}))
    assert set(faults(project)) == {"dataset.json", "manifest.jsonl"}
