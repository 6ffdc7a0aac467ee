"""megatron-core's own datasets, built from the flags that a build prints."""

import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import DType, IndexedDatasetBuilder
from megatron.core.datasets.utils import get_blend_from_list

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.handover import flags_of, lines_for
from dataprep_assets_tests.support.segments import segmented
from dataprep_assets_tests.support.texts import AWKWARD

LENGTH = 64
STORED = Path(__file__).parent.parent / "stored" / "v1_megatron"


def splits_of(flags, end, length=LENGTH, sizes=(None, None, None)):
    """The training, validation and test sets, for one epoch unless `sizes` asks for samples."""
    if "--data-path" in flags:
        blends = {"blend": get_blend_from_list(flags["--data-path"]), "split": flags["--split"][0]}
    else:
        paths = (flags.get(f"--{split}-data-path") for split in ("train", "valid", "test"))
        blends = {"blend_per_split": list(map(get_blend_from_list, paths))}
    config = GPTDatasetConfig(
        random_seed=1,
        sequence_length=length,
        path_to_cache=flags["--data-cache-path"][0],
        tokenizer=SimpleNamespace(eod=end, pad=-1, vocab_size=None, unique_identifiers={}),
        reset_position_ids=True,
        reset_attention_mask=True,
        eod_mask_loss=False,
        **blends,
    )
    return BlendedMegatronDatasetBuilder(GPTDataset, list(sizes), lambda: True, config).build()


@pytest.fixture(scope="module", autouse=True)
def process_group(tmp_path_factory):
    """Megatron builds its indexes on rank 0 of a process group."""
    store = f"file://{tmp_path_factory.mktemp('group')}/store"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.distributed.init_process_group("gloo", store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def spliced(samples, documents):
    """The number of samples in which an id follows another that it follows in no document."""
    texts = [" ".join(map(str, ["", *ids, ""])) for ids in documents]
    count = 0
    for sample in samples:
        ids = [*sample["tokens"].tolist(), int(sample["labels"][-1])]
        ends = [at + 1 for at, one in enumerate(ids[:-1]) if one == documents[0][-1]]
        parts = [" ".join(map(str, ["", *ids[a:b], ""])) for a, b in pairwise([0, *ends, len(ids)])]
        first_fits = any(parts[0] in text for text in texts)
        others_fit = all(any(text.startswith(part) for text in texts) for part in parts[1:])
        count += not (first_fits and others_fit)
    return count


def test_a_build_in_segments_is_read_whole(project, call):
    segmented(project, 20, format="megatron", seq_len=LENGTH)
    flags = flags_of(*lines_for(call("build")[1], "Megatron"))
    documents = list(map(project.ids, project.all_texts()))
    training = splits_of(flags, documents[0][-1])[0]
    assert len(flags["--data-path"]) > 2
    assert len(training) == pytest.approx(sum(map(len, documents)) / LENGTH, abs=8)
    assert spliced((training[n] for n in range(len(training))), documents) == 0


@pytest.mark.parametrize("shard_count", ["one", "several"])
@pytest.mark.parametrize("extra", [0, 65_000])
def test_no_sample_joins_two_documents_without_an_end_of_text(
    project, call, request, shard_count, extra
):
    if shard_count == "several":
        request.getfixturevalue("small_shards")
    project.fill("abc", count=40)
    project.write("d.jsonl", AWKWARD)
    project.enlarge_vocabulary(extra)
    project.configure(dataset={"format": "megatron"})
    flags = flags_of(*lines_for(call("build")[1], "Megatron"))
    documents, before = (
        list(map(project.ids, project.all_texts())),
        shards.published_bytes(project.dataset),
    )
    training = splits_of(flags, end := documents[0][-1])[0]
    samples = [training[n] for n in range(len(training))]
    assert (len(flags["--data-path"]) > 1) == (shard_count == "several")
    assert spliced(samples, documents) == 0
    for sample in samples:
        assert (sample["position_ids"][1:] == 0).equal(sample["tokens"][:-1] == end)
    # Megatron drops less than a sample at the end of each prefix.
    seen = Counter(one for sample in samples for one in sample["tokens"].tolist())
    everything = Counter(one for ids in documents for one in ids)
    assert seen <= everything
    assert everything.total() - seen.total() <= LENGTH * len(flags["--data-path"])
    assert shards.published_bytes(project.dataset) == before


def test_the_validation_set_has_its_own_documents(project, call):
    project.fill("abc", count=40)
    project.configure(dataset={"format": "megatron", "validation": 0.3})
    flags = flags_of(*lines_for(call("build")[1], "Megatron"))
    training, validation, _ = splits_of(flags, project.ids("")[-1])
    for split, folder in (
        (training, project.dataset),
        (validation, project.dataset / "validation"),
    ):
        assert len(split) > 10
        assert (
            spliced((split[n] for n in range(len(split))), shards.megatron_documents(folder)) == 0
        )


@pytest.mark.parametrize("shard_count", ["one", "several"])
@pytest.mark.parametrize("validation", [0, 0.4])
def test_a_run_of_several_epochs_has_samples_for_every_evaluation(
    project, call, request, shard_count, validation
):
    if shard_count == "several":
        request.getfixturevalue("small_shards")
    project.fill("abc", count=40)
    project.configure(dataset={"format": "megatron", "validation": validation})
    flags = flags_of(*lines_for(call("build")[1], "Megatron"))
    # These are the sizes that pretrain_gpt.py asks for, with 2,000 steps of 4 samples.
    evaluation = 4 * int(flags.get("--eval-iters", [100])[0])
    evaluations = 2000 // int(*flags["--eval-interval"]) + 1
    sizes = (8000, evaluations * evaluation, evaluation)
    splits = splits_of(flags, project.ids("")[-1], int(*flags["--seq-length"]), sizes)
    starts_again = flags.get("--dataloader-type") == ["cyclic"]
    for split, size in zip(splits[:2], sizes[:2], strict=True):
        assert not size or len(split) >= (4 if starts_again else size)
    # Without a test set, it skips the final test.
    assert splits[2] is None


@pytest.mark.parametrize("extra", [0, 65_000])
def test_megatrons_own_writer_gives_the_same_bytes(project, tmp_path, extra):
    project.fill()
    project.enlarge_vocabulary(extra)
    project.configure(dataset={"format": "megatron"})
    project.build()
    dtype = DType.optimal_dtype(project.tokenizer.get_vocab_size() + extra)
    writer = IndexedDatasetBuilder(str(tmp_path / "theirs.bin"), dtype)
    for ids in shards.megatron_documents(project.dataset):
        writer.add_document(np.array(ids), [len(ids)])
    writer.finalize(str(tmp_path / "theirs.idx"))
    for suffix in ("bin", "idx"):
        (ours,) = project.dataset.glob(f"*/shard-*.{suffix}")
        assert ours.read_bytes() == (tmp_path / f"theirs.{suffix}").read_bytes()


def test_the_first_releases_cut_rows_fail_this_check(project, tmp_path):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    prefix = project.dataset / shards.manifest(project.dataset)[0]["shard"]
    flags = {"--data-path": [str(prefix)], "--split": ["100,0,0"], "--data-cache-path": [tmp_path]}
    old = splits_of(flags, end=18, length=3)[0]
    project.build()
    assert spliced((old[n] for n in range(len(old))), shards.megatron_documents(project.dataset))
