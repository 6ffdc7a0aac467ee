import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.engine.cache.entries import CacheDir
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import Counts, SourceFile
from dataprep_assets.mixture.order import permute
from dataprep_assets.mixture.selection import select_all
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards.builder import draft_build, require_records, write_shards
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.pack.recipe import Recipe
from dataprep_assets.storage.locate import locate
from dataprep_assets.tokens.token_file import DOCUMENT, TokenBatch, TokenFile, write_token_file
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary
from dataprep_assets_tests.support import shards

PAD = (1 << 30) - 1
VOCABULARY = Vocabulary("tokenizers", "0", 1 << 30, None, 0, PAD)


class ReversedPool:
    """Runs tasks in this process, last first."""

    def map(self, tasks, advance=None):
        return [task() for task in reversed(list(tasks))][::-1]


def numbered_files(folder, sizes):
    """Token files whose ids count up from 0, so that each says where it came from."""
    cache, files, start = CacheDir(locate(str(folder))), [], 0
    for number, size in enumerate(sizes):
        ids = np.arange(start, start + size, dtype="<u4")
        batch = TokenBatch(ids, np.empty(0, DOCUMENT), b"")
        write_token_file(cache.entry(str(number)).file("tokens"), 4, [batch])
        file = SourceFile("web", "web", str(number), "", Counts(1, 0, 0, 1, size))
        files.append((file, TokenFile(cache.entry(str(number)).file("tokens"), 4, size, 1)))
        start += size
    output = cache.entry("mixture").file
    mixture = select_all([file for file, _ in files], output("extents"))
    return cache, (mixture, output("extents"), [tokens for _, tokens in files])


def build(cache, material, name, limits, **given):
    """Write the shards, and return their paths, the build's counts and the manifest's rows."""
    chosen, tokenizer = (
        DatasetSettings(sources=["web"], **given),
        Tokenizer(VOCABULARY, None, False),
    )
    pool = ReversedPool()
    require_records(chosen, material[0].selected, "the dataset")
    target, scratch = Build(cache.folder / name), cache.folder / f"scratch-{name}"
    draft = draft_build(Recipe(chosen, tokenizer, *material, limits=limits), scratch, pool)
    written = write_shards(target, draft, scratch, pool, None)
    return sorted(Path(target.folder.url).glob("*.tar")), draft.info, written.shards


@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(0, 40), min_size=1, max_size=4),
    length=st.integers(2, 9),
    per_shard=st.integers(2, 15),
    pad=st.booleans(),
    seed=st.integers(0, 2**63 - 1),
    limits=st.builds(Limits, st.integers(30, 400), st.integers(2, 5)),
)
def test_every_sequence_comes_once_however_the_work_is_split(
    sizes, length, per_shard, pad, seed, limits
):
    total = sum(sizes)
    stream = [*range(total), *[PAD] * (-total % length if pad else 0)]
    expected = shards.cut([stream], length)
    chosen = {"seq_len": length - 1, "sequences_per_shard": per_shard, "seed": seed}
    chosen["last_sequence"] = "pad" if pad else "drop"
    with tempfile.TemporaryDirectory() as folder:
        cache, mixture = numbered_files(folder, sizes)
        if not expected:
            with pytest.raises(RefusedError, match="too few for one sequence"):
                build(cache, mixture, "a", limits, **chosen)
            return
        tars, info, rows = build(cache, mixture, "a", limits, **chosen)
        members = list(map(shards.members, tars))
        assert sorted(ids for shard in members for ids in shard.values()) == expected
        counts = list(map(len, members))
        assert counts == [row.num_sequences for row in rows]
        assert set(counts[:-1]) <= {per_shard}
        assert info.dropped_tokens == (0 if pad else total % length)
        assert info.padding_tokens == len(stream) - total
        unsplit, _, unsplit_rows = build(cache, mixture, "b", Limits(), **chosen)
        assert list(map(Path.read_bytes, unsplit)) == list(map(Path.read_bytes, tars))
        assert unsplit_rows == rows


def test_every_shard_mixes_the_files_in_proportion(tmp_path):
    cache, mixture = numbered_files(tmp_path, [4000, 12_000, 24_000])
    tars, *_ = build(cache, mixture, "a", Limits(8000), seq_len=3, sequences_per_shard=1000)
    assert len(tars) == 10
    shares = np.array([0.1, 0.3, 0.6])
    for path in tars:
        firsts = [ids[0] for ids in shards.members(path).values()]
        counts, _ = np.histogram(firsts, [0, 4000, 16_000, 40_000])
        assert (abs(counts - 1000 * shares) < 4 * np.sqrt(1000 * shares * (1 - shares))).all()
        assert abs(np.corrcoef(firsts, range(1000))[0, 1]) < 0.13


@pytest.mark.slow
def test_the_shuffle_holds_far_less_than_the_data_in_memory(tmp_path):
    cache, mixture = numbered_files(tmp_path, [8 << 20, 8 << 20])
    tracemalloc.start()
    try:
        build(cache, mixture, "a", Limits(1 << 20, 8), sequences_per_shard=10**6, format="npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (64 << 20) / 8


def order(count, seed):
    return permute(np.arange(count, dtype=np.uint64), count, seed).tolist()


@given(st.integers(1, 3000), st.integers(0, 2**63 - 1))
def test_the_order_is_a_permutation(count, seed):
    assert sorted(order(count, seed)) == list(range(count))


@given(st.integers(1, 3000), st.integers(0, 2**63 - 1))
def test_the_order_can_be_undone(count, seed):
    places = np.array(order(count, seed), np.uint64)
    assert permute(places, count, seed, back=True).tolist() == list(range(count))


def test_each_sequence_is_as_likely_at_each_place():
    counts = np.zeros((7, 7))
    for seed in range(700):
        counts[range(7), order(7, seed)] += 1
    # The 99.9th percentile of chi-squared with 36 degrees of freedom is 68.
    assert ((counts - 100) ** 2 / 100).sum() * 6 / 7 < 68


def test_neighbours_do_not_stay_together():
    places = np.array(order(100_000, 0), np.int64)
    assert abs(np.corrcoef(places[:-1], places[1:])[0, 1]) < 0.015
    assert (abs(np.diff(places)) == 1).sum() < 10
