import json
import os
from collections import Counter

import numpy as np
import pytest
import torch

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.loader import ImageTextLoader
from dataprep_assets_tests.support.dagster import Sensor, instance_of, materialized
from dataprep_assets_tests.support.tars import pairs, picture, write_tar


def seen(loader):
    samples = [pair for images, texts in loader for pair in zip(images, texts, strict=True)]
    assert {image.mode for image, _ in samples} <= {"RGB"}
    return sorted((image.width - 1, text) for image, text in samples)


def captioned(numbers):
    return [(n, f"number {n}") for n in numbers]


def test_metaclips_layout_is_covered_once_over_all_ranks(tmp_path):
    for shard in range(98, 103):
        numbers = range(4 * (shard - 98), 4 * (shard - 97))
        members = [(f"{n}.jpeg", picture(n, "JPEG")) for n in numbers]
        members += [(f"{n}.json", b'{"texts": [["alt", "number %d"]]}' % n) for n in numbers]
        write_tar(tmp_path / f"{shard % 100}/{shard}.tar", members)
    for pattern in ("{98..102}.tar", "{0..99}/{98..102}.tar", "*/*.tar", ""):
        ranks = [
            ImageTextLoader(f"{tmp_path}/{pattern}", 2, rank=rank, world_size=2, strict=True)
            for rank in (0, 1)
        ]
        assert sorted(seen(ranks[0]) + seen(ranks[1])) == captioned(range(20))
    with pytest.warns(UserWarning, match=r"103\.tar is missing"):
        assert ImageTextLoader(f"{tmp_path}/{{98..103}}.tar").num_samples == 20
    with pytest.raises(ValueError, match=r"103\.tar is missing"):
        ImageTextLoader(f"{tmp_path}/{{98..103}}.tar", strict=True)
    with pytest.raises(ValueError, match=r"matches no \.tar"):
        ImageTextLoader(f"{tmp_path}/{{500..600}}.tar")


def test_every_kind_of_image_and_caption_in_any_order_with_extras(tmp_path):
    members = [
        ("0.txt", "\ufeffnumber 0\r\n".encode()),
        ("1.json", b'{"caption": "number 1", "width": NaN}'),
        ("README.md", b"hello"),
        ("1.PNG", picture(1, mode="RGBA")),
        ("._0.jpg", b"macOS"),
        ("0.jpg", picture(0, "JPEG", "CMYK")),
        ("0.json", b'{"caption": null}'),
        ("1.mask.png", picture(9)),
        ("1.mask.txt", b"scale 0.1"),
        ("a/v1.2.webp", picture(2, "WEBP")),
        ("a/v1.2.json", b'{"texts": ["number 2"], "caption": "not this"}'),
        ("a/v1.2.npy", b"features"),
        ("1.png", picture(3, mode="I;16")),
        ("1.txt", b"number 3"),
    ]
    write_tar(tmp_path / "00000.tar", members[:-2])
    write_tar(tmp_path / "00001.tar", members[-2:] + pairs([1]))
    (tmp_path / "00000.parquet").write_bytes(b"")
    assert seen(ImageTextLoader(tmp_path, strict=True)) == captioned([0, 1, 1, 2, 3])


def test_a_caption_is_drawn_by_seed_epoch_and_key(tmp_path):
    texts = json.dumps({"texts": [["alt", "a"], ["title", "b"]]}).encode()
    members = [m for n in range(200) for m in [(f"{n}.png", picture(n)), (f"{n}.json", texts)]]
    write_tar(tmp_path / "0.tar", members)
    loader = ImageTextLoader(tmp_path, 8)
    first = seen(loader)
    assert 70 < Counter(text for _, text in first)["a"] < 130
    assert seen(ImageTextLoader(tmp_path, 5, workers=2)) == first
    assert seen(ImageTextLoader(tmp_path, 8, seed=1)) != first
    loader.set_epoch(1)
    assert seen(loader) != first


def test_transform_and_tokenize_give_tensors_as_open_clip_expects(tmp_path):
    write_tar(tmp_path / "0.tar", pairs(range(10, 18)))
    data = ImageTextLoader(
        [tmp_path / "0.tar"],
        batch_size=4,
        transform=lambda image: torch.full((3, 2, 2), image.width - 1),
        tokenize=lambda texts: torch.tensor([[int(text[-2:])] for text in texts]),
        workers=1,
    )
    data.set_epoch(0)
    assert (data.dataloader.num_batches, data.dataloader.num_samples) == (2, 8)
    for images, texts in data.dataloader:
        assert (images.shape, texts.shape) == ((4, 3, 2, 2), (4, 1))
        assert torch.equal(images[:, 0, 0, 0], texts[:, 0])


BAD = [("7.jpg", picture(70, "JPEG")[:-40]), ("7.txt", b"cut"), ("8.png", picture(8))]


@pytest.mark.parametrize("size", [1, 4])
def test_in_bare_tars_a_corrupt_image_is_replaced_by_a_counted_repeat(tmp_path, size):
    write_tar(tmp_path / "0.tar", pairs(range(7)) + BAD)
    with pytest.warns(UserWarning, match=r"1 unpaired \(8 has no"):
        loader = ImageTextLoader(tmp_path, size, workers=1)
    with pytest.warns(UserWarning, match="Replaced by a repeat"):
        samples = seen(loader)
    assert (len(samples), sorted(set(samples)), loader.repeats) == (8, captioned(range(7)), 1)
    write_tar(tmp_path / "0.tar", pairs(range(7)) + BAD[:2])
    with pytest.raises(ValueError, match="cannot be decoded"):
        list(ImageTextLoader(tmp_path, size, strict=True))


def test_no_usable_sample_is_an_error(tmp_path):
    write_tar(tmp_path / "0.tar", BAD[:2])
    with pytest.raises(ValueError, match="None of 1 samples can be decoded"):
        list(ImageTextLoader(tmp_path))
    (tmp_path / "0.tar").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(ValueError, match=r"No shard is usable.*no tar"):
        ImageTextLoader(tmp_path)


def test_the_index_follows_its_tars_and_the_loader_skips_what_it_knows_to_be_bad(project):
    write_tar(project.raw / "0/0.tar", pairs(range(7)) + BAD)
    write_tar(project.raw / "1/1.tar", pairs(range(10, 14)))
    images = {"pics": {"files": "raw/*/*.tar", "max_rejected": 0.3}}
    project.configure(corpora={}, datasets={}, image_text=images, sensors={"settle_seconds": 0})
    folder = project.out / "image_text/pics"
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        result = sensor.step()
        assert "pics/index 0/0.tar" in materialized(result)
        events = [event.materialization for event in result.get_asset_materialization_events()]
        shown = next(
            e.metadata for e in events if e.partition == "0/0.tar" and "samples" in e.metadata
        )
        assert (shown["samples"].value, shown["rejects"].value) == (7, 2)
        assert shown["first samples"].value.count("data:image/jpeg;base64,/9j/") == 4
        assert [row.data["sample"] for row in shown["bad samples"].records] == [8, 9]
        with pytest.warns(UserWarning, match="2 corrupt or unpaired"):
            loader = ImageTextLoader(folder)
        assert (seen(loader), loader.repeats) == (captioned([*range(7), *range(10, 14)]), 0)
        write_tar(project.raw / "2/2.tar", pairs([20]))
        sensor.step()
        collect(project.graph(), None, dry_run=False)
        state = loader.state_dict()
        with pytest.warns(UserWarning, match="unpaired"):
            with pytest.raises(ValueError, match=f"open {state['path']}$"):
                ImageTextLoader(folder).load_state_dict(state)
            ImageTextLoader(state["path"]).load_state_dict(state)
        for name in ("0/0.tar", "2/2.tar"):
            (project.raw / name).unlink()
        sensor.step()
    collect(project.graph(), 1, dry_run=False)
    assert len(list(project.out.glob("cache/index/*.index"))) == len(list(folder.glob("*/*"))) == 1
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    folder = project.folder / "out/image_text/pics"
    assert seen(ImageTextLoader(folder, strict=True)) == captioned(range(10, 14))
    os.truncate(project.folder / "raw/1/1.tar", 5000)
    with pytest.raises(ValueError, match="changed since it was indexed"):
        ImageTextLoader(folder)
    assert "truncated" in project.build().failed[0].reason


def test_as_dict_gives_the_keys_that_open_clip_4_takes(tmp_path):
    write_tar(tmp_path / "0.tar", pairs(range(4)))
    batches = list(ImageTextLoader(tmp_path, 2, as_dict=True))
    assert list(batches[0]) == ["image", "text"]
    assert seen(batch.values() for batch in batches) == captioned(range(4))
