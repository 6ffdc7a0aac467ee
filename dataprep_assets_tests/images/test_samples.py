import gzip
import shutil
from pathlib import Path

import pytest
from webdataset.tariterators import base_plus_ext

from dataprep_assets.corpus.formats.image_records import samples_of
from dataprep_assets.corpus.formats.tar_members import Member
from dataprep_assets.loader import ImageTextLoader, TokenLoader
from dataprep_assets.loader.numbering import cached_index
from dataprep_assets.migrate.misread import has_dotted_samples
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.tars import pairs, picture, write_tar

DOTTED = [
    member
    for key in ("22", "22.05", "22.06")
    for member in [(f"{key}.png", picture(1)), (f"{key}.txt", key.encode())]
]


def members(listed):
    return [Member(name, 512 * n, 1) for n, name in enumerate(listed.split(), 1)]


def grouped(listed):
    usable = (sample for sample in samples_of(members(listed)) if not sample.fault)
    return [" ".join(one.name for one in sample.members if one) for sample in usable]


def captions(loader):
    return sorted(text for _, texts in loader for text in texts)


@pytest.mark.parametrize(
    "samples",
    [
        ["22.jpg 22.txt", "22.05.jpg 22.05.txt", "22.06.jpg 22.06.json"],
        ["cat.v2.jpg cat.v2.txt", "cat.jpg cat.txt"],
        ["s0.input.jpg s0.outputs.txt", "s1.jpg s1.meta.json s1.caption.txt"],
        ["s0.input.jpg s0.outputs.txt", "s0.input.jpg s0.outputs.txt"],
        ["22.05.in.jpg 22.05.out.txt", "22.06.in.jpg 22.06.out.txt"],
        ["a.b/s0.0.jpg a.b/s0.json"],
    ],
)
def test_names_with_dots_are_samples(samples):
    assert grouped(" ".join(samples)) == samples


def test_fields_are_grouped_under_webdatasets_key():
    (sample,) = samples_of(members("d/s0.input.jpg d/s0.mask.png d/s0.outputs.txt"))
    assert sample.key == base_plus_ext("d/s0.input.jpg")[0]


@pytest.mark.parametrize("extra", ["1.mask.png", "1.left.png", "1.0.png", "1.mask.png 1.mask.txt"])
def test_an_extra_file_is_no_sample(extra):
    assert [sample.key for sample in samples_of(members(f"{extra} 1.jpg 1.txt"))] == ["1"]


@pytest.mark.parametrize(
    "listed",
    [
        "22.05.jpg 22.06.txt",
        "s0.left.jpg s0.right.jpg s0.txt",
        "www.a.jpg www.b.txt www.c.jpg www.c.txt",
        "22.jpg 22.txt 22.05.jpg 22.05.txt 22.06.jpg",
    ],
)
def test_a_doubtful_pair_is_reported_as_unpaired(listed):
    assert any(sample.fault for sample in samples_of(members(listed)))


def test_plain_samples_with_extras_need_no_new_index():
    assert not has_dotted_samples(members("1.jpg 1.txt 1.mask.png v1.2.jpg v1.2.txt 3.jpg"))


def test_the_loader_does_not_trust_a_scan_of_another_kind(tmp_path):
    tar = locate(str(write_tar(tmp_path / "0.tar", DOTTED)))
    with cached_index(tar, tar.stat(), "index") as index:
        index.write(b"")
        (index.parent / f"{index.name}.json").write(b'{"samples": 1, "faults": []}')
    assert captions(ImageTextLoader(tmp_path, strict=True)) == ["22", "22.05", "22.06"]


def pack(tar: Path, name: str):
    tar.with_name(name).write_bytes(gzip.compress(tar.read_bytes()))


@pytest.mark.parametrize("pattern", ["", "*.tar", "0.tar", "{0..1}.tar", "*"])
@pytest.mark.parametrize("name", ["0.tar.gz", "0.tgz", "0.tar.zst", "0.tar"])
def test_a_compressed_tar_must_be_unpacked(tmp_path, name, pattern):
    pack(tar := write_tar(tmp_path / "plain", pairs([1])), name)
    tar.unlink()
    with pytest.raises(ValueError, match=r"[Uu]npack (it|each)"):
        ImageTextLoader(f"{tmp_path}/{pattern}")


@pytest.mark.parametrize("pattern", ["", "*.tar", "{0..1}.tar"])
def test_a_compressed_tar_among_plain_ones_is_named(tmp_path, pattern):
    pack(write_tar(tmp_path / "0.tar", pairs([1])), "1.tar.gz")
    with pytest.warns(UserWarning, match=r"1\.tar\.gz.*unpack each"):
        ImageTextLoader(f"{tmp_path}/{pattern}")


def test_a_compressed_token_shard_is_an_error(tmp_path):
    pack(write_tar(tmp_path / "0.tar", [("0.txt", b"[1, 2]")]), "1.tar.gz")
    with pytest.raises(ValueError, match="unpack each"):
        TokenLoader(tmp_path)


def test_a_compressed_tar_that_has_been_unpacked_is_no_fault(tmp_path):
    pack(write_tar(tmp_path / "0.tar", pairs([1])), "0.tar.gz")
    assert captions(ImageTextLoader(tmp_path, strict=True)) == ["number 1"]


def test_a_build_names_a_compressed_tar(project):
    write_tar(project.raw / "plain.tar", pairs([1]))
    project.configure(corpora={}, datasets={}, image_text={"pics": {"files": "raw"}})
    shutil.copy(project.raw / "plain.tar", project.raw / "more.tgz")
    notes = [note for plan in project.build().finished for note in plan.step.warnings(plan)]
    assert any("more.tgz" in note and "unpack each" in note for note in notes)
