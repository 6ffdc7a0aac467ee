import shutil
from itertools import islice
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from dataprep_assets.loader import TokenDataset, TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import names
from dataprep_assets_tests.support.tars import numbered_shards
from dataprep_assets_tests.support.texts import AWKWARD, documents

STORED = Path(__file__).parent.parent / "stored" / "v1"
KEYS = ["input_ids", "labels", "position_ids", "source_ids"]
END = "<|endoftext|>"


@pytest.fixture
def mixed(project, small_shards):
    """Two sources, with an empty file between them, and a pad that is the end-of-text."""
    project.write("a.jsonl", [*documents(25), *AWKWARD, "x", "y"])
    project.write("b.jsonl", [])
    project.code = [text[:40] for text in documents(30, 5)]
    project.add_corpus("code", project.code)
    tokenizer = {"name": "tokenizer.json", "pad_token": END}
    project.configure(dataset={"sources": ["web", "code"]}, tokenizer=tokenizer)
    return project


def tokens_of(project, documents):
    """Each token of these documents in turn, as its id, whether it is a first, and its source."""
    code = list(map(project.ids, project.code))
    return [(token, not at, int(ids in code)) for ids in documents for at, token in enumerate(ids)]


def as_row(tokens):
    positions = []
    for _, first, _ in tokens:
        positions.append(0 if first or not positions else positions[-1] + 1)
    ids, _, sources = map(list, zip(*tokens, strict=True))
    labels = [
        token if at and s >= 0 else -100
        for token, at, s in zip(ids, positions, sources, strict=True)
    ]
    return [ids, labels, positions, sources]


def rows_of(tokens, length=32):
    return sorted(map(as_row, shards.cut([tokens], length)))


def rows(batches, keys=KEYS):
    by_batch = (zip(*(batch[key].tolist() for key in keys), strict=True) for batch in batches)
    return sorted(list(row) for batch_rows in by_batch for row in batch_rows)


def loaded(folder, **options):
    return rows(TokenLoader(folder, masks=True, sources=True, **options))


def concatenated(project):
    return tokens_of(project, map(project.ids, [*project.all_texts(), *project.code]))


@pytest.mark.parametrize("format", ["json", "npy"])
def test_positions_labels_and_sources_follow_the_documents(mixed, format):
    mixed.configure(dataset={"format": format})
    mixed.build()
    assert loaded(mixed.dataset) == rows_of(concatenated(mixed))
    assert TokenLoader(mixed.dataset, sources=True).sources == ["web", "code"]


@pytest.mark.parametrize("format", ["megatron", "llmc"])
def test_whole_documents_get_them_too(mixed, format):
    mixed.configure(dataset={"format": "megatron"})
    mixed.build()
    expected = rows_of(tokens_of(mixed, shards.megatron_documents(mixed.dataset)))
    mixed.configure(dataset={"format": format})
    mixed.build()
    assert loaded(mixed.dataset) == expected
    assert loaded(mixed.dataset, batch_size=len(expected), workers=1) == expected


def test_a_padded_last_sequence_keeps_its_end_of_text(mixed):
    mixed.configure(dataset={"last_sequence": "pad"})
    mixed.build()
    tokens, end = concatenated(mixed), mixed.tokenizer.token_to_id(END)
    padding = [(end, not at, -1) for at in range(-len(tokens) % 32)]
    assert len(padding) > 1
    assert loaded(mixed.dataset) == rows_of(tokens + padding)


def test_best_fit_trains_on_every_end_of_text_and_on_no_padding(mixed):
    mixed.configure(dataset={"packing": "best_fit"})
    mixed.build()
    pieces, padding = [], 0
    for ids, labels, positions, sources in loaded(mixed.dataset):
        starts = [at for at, position in enumerate(positions) if not position]
        for a, b in zip(starts, [*starts[1:], 32], strict=True):
            trained = [-100] * (b - a) if sources[a] < 0 else [-100, *ids[a + 1 : b]]
            assert (labels[a:b], positions[a:b]) == (trained, list(range(b - a)))
            pieces += [ids[a:b]] if sources[a] >= 0 else []
        padding += sources.count(-1)
    whole = map(mixed.ids, [*mixed.all_texts(), *mixed.code])
    assert sorted(pieces) == sorted(d[at : at + 32] for d in whole for at in range(0, len(d), 32))
    assert padding == mixed.info()["padding_tokens"] > 0


def test_sequences_longer_than_a_block_of_the_index(mixed):
    mixed.write("c.jsonl", [*documents(300, 3), "word " * 30_000])
    mixed.configure(dataset={"seq_len": 9999, "sequences_per_shard": 3})
    mixed.build()
    assert loaded(mixed.dataset) == rows_of(concatenated(mixed), 10_000)


def test_a_batch_has_only_what_was_asked_for(mixed):
    mixed.build()
    masked = next(iter(TokenLoader(mixed.dataset, 3, masks=True)))
    assert list(masked) == KEYS[:3]
    assert {(tensor.shape, tensor.dtype) for tensor in masked.values()} == {((3, 32), torch.int64)}
    assert masked["input_ids"].equal(next(iter(TokenLoader(mixed.dataset, 3))))
    assert list(next(iter(TokenLoader(mixed.dataset, sources=True)))) == [KEYS[0], KEYS[3]]


def test_sources_stay_right_when_files_that_give_nothing_come_and_go(mixed):
    mixed.build()
    build = mixed.info()["build"]
    mixed.delete("b.jsonl")
    mixed.write("0.jsonl", [])
    mixed.write("1.jsonl", [""])
    mixed.build()
    assert mixed.info()["build"] == build
    assert loaded(mixed.dataset) == rows_of(concatenated(mixed))


def test_the_validation_set_numbers_its_sources_like_the_training_set(mixed):
    mixed.configure(dataset={"validation": 0.3, "format": "megatron"})
    mixed.build()
    folder = mixed.dataset / "validation"
    assert loaded(folder) == rows_of(tokens_of(mixed, shards.megatron_documents(folder)))


@pytest.mark.parametrize("format", ["json", "megatron"])
@pytest.mark.slow
def test_on_s3_they_need_no_cache_and_few_requests(mixed, s3, format):
    mixed.write("c.jsonl", documents(300, 3))
    mixed.configure(dataset={"format": format, "sequences_per_shard": 500})
    mixed.build()
    s3.put(str(mixed.dataset), "bucket/pretrain", recursive=True)
    loader = TokenLoader("s3://bucket/pretrain", 16, masks=True, sources=True)
    s3.log.clear()
    from_s3 = rows(islice(loader, 10))
    assert from_s3 == rows(islice(TokenLoader(mixed.dataset, 16, masks=True, sources=True), 10))
    assert len(s3.log) <= 13 * 4 * 3
    row = TokenDataset("s3://bucket/pretrain")[7]
    assert row["labels"].equal(TokenDataset(mixed.dataset)[7]["labels"])


def test_a_joined_manifest_has_the_sources_of_both_builds(mixed):
    mixed.configure(dataset={"sources": ["web"]})
    second = mixed.add_dataset("second", sources=["code"])
    mixed.build()
    lines = [
        line.replace('"shard":"', f'"shard":"{folder.name}/')
        for folder in (mixed.dataset, second)
        for line in (folder / "manifest.jsonl").read_text().splitlines(keepends=True)
    ]
    (joined := mixed.out / "datasets/both.jsonl").write_text("".join(lines))
    by_build = [
        tokens_of(mixed, map(mixed.ids, texts)) for texts in (mixed.all_texts(), mixed.code)
    ]
    assert loaded(joined) == sorted(rows_of(by_build[0]) + rows_of(by_build[1]))


def test_shards_from_elsewhere_are_refused(tmp_path):
    numbered_shards(tmp_path, [5])
    with pytest.raises(ValueError, match="does not say where its documents lie"):
        TokenLoader(tmp_path, masks=True)


def test_no_damaged_byte_of_the_spans_gives_another_mask(mixed):
    mixed.build()
    file = next(mixed.dataset.glob("*/shard-0000001.spans"))
    sound, dataset = file.read_bytes(), TokenDataset(mixed.dataset)
    flips = [sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :] for at in range(len(sound))]
    for damaged in [*flips, sound[:-1], bytes(len(sound)), b""]:
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"shard-0000001\.spans is damaged"):
            dataset[20]


@pytest.mark.parametrize("harm", ["delete", "swap"])
def test_spans_are_mended_without_writing_a_shard(mixed, call, harm):
    mixed.build()
    file, other, *_ = sorted(mixed.dataset.glob("*/*.spans"))[1:]
    tars = {tar: tar.stat().st_mtime_ns for tar in shards.shard_paths(mixed.dataset)}
    file.unlink()
    if harm == "swap":
        shutil.copy(other, file)
        assert call("verify", "pretrain")[0] == 1
    assert names(mixed.build().built) == ["pretrain/shards"]
    assert loaded(mixed.dataset) == rows_of(concatenated(mixed))
    assert {tar: tar.stat().st_mtime_ns for tar in tars} == tars


def test_a_released_build_has_masks_from_its_cache_or_else_after_a_build(project, tmp_path):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    # The four documents have these many tokens.
    expected = [
        row[2:3] for row in rows_of([(0, not at, 0) for n in (8, 5, 6, 7) for at in range(n)], 4)
    ]

    def positions(folder):
        return rows(TokenLoader(folder, masks=True), ["position_ids"])

    assert positions(project.dataset) == sorted(expected)
    with pytest.raises(ValueError, match="Run `dataprep build` again"):
        positions(shutil.copytree(project.dataset, tmp_path / "before"))
    assert project.build("pretrain").failed == []
    assert positions(shutil.copytree(project.dataset, tmp_path / "after")) == sorted(expected)


def test_the_dataset_has_the_sequences_in_the_order_of_their_keys(mixed):
    mixed.build()
    dataset, stored = TokenDataset(mixed.dataset), shards.sequences(mixed.dataset)
    assert [row["input_ids"].tolist() for row in dataset] == stored
    assert dataset[-1]["input_ids"].tolist() == stored[-1]
    assert list(dataset[0]) == KEYS[:3]


@pytest.mark.slow
def test_a_dataloader_shuffles_the_dataset_in_a_spawned_worker(mixed):
    mixed.build()
    dataset = TokenDataset(mixed.dataset, sources=True)
    batches = DataLoader(dataset, 7, shuffle=True, num_workers=1, multiprocessing_context="spawn")
    assert rows(batches) == rows_of(concatenated(mixed))
