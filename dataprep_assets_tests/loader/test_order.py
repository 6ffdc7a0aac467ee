import json
import random
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dataprep_assets.loader import TokenLoader
from dataprep_assets.loader.epochs import EpochOrder
from dataprep_assets_tests.support.tars import numbered_shards


def numbers(batches):
    return [int(row[0]) for batch in batches for row in batch]


def together(folder, world, size, state=None, epoch=0, steps=None, **options):
    """All ranks' samples, step by step, and the state that they share."""
    ranks = [TokenLoader(folder, size, rank=r, world_size=world, **options) for r in range(world)]
    taken = []
    for loader in ranks:
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        loader.set_epoch(epoch)
        taken.append(list(islice(loader, steps)))
    assert all(loader.state_dict() == ranks[0].state_dict() for loader in ranks)
    return numbers(b for step in zip(*taken, strict=True) for b in step), ranks[0].state_dict()


shapes = st.tuples(st.integers(1, 4), st.integers(1, 5))


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=5),
    shapes,
    shapes,
    st.integers(0, 3),
    st.integers(0, 20),
)
def test_resuming_in_another_shape_gives_exactly_the_rest(sizes, first, second, epoch, steps):
    assume(sum(sizes) >= 20)
    with tempfile.TemporaryDirectory() as name:
        folder = numbered_shards(Path(name), sizes)
        order, _ = together(folder, 1, 1, epoch=epoch)
        assert sorted(order) == list(range(sum(sizes)))
        before, state = together(folder, *first, epoch=epoch, steps=steps)
        after, _ = together(folder, *second, state, epoch)
        assert before + after == order[: len(before + after)]
        assert len(order) - len(before + after) < second[0] * second[1]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_change_nothing_wherever_the_run_stops(tmp_path):
    folder = numbered_shards(tmp_path, [10] * 5)
    order, _ = together(folder, 1, 8)
    for steps in range(7):
        before, state = together(folder, 1, 8, steps=steps, workers=4)
        assert before + together(folder, 1, 8, state, workers=3)[0] == order


@pytest.mark.slow
def test_a_spawned_worker_gives_the_same_order(tmp_path):
    folder = numbered_shards(tmp_path, [10] * 5)
    order, _ = together(folder, 1, 8)
    assert together(folder, 1, 8, workers=1, multiprocessing_context="spawn")[0] == order


def test_epochs_and_seeds_differ_and_so_does_what_is_left_out(tmp_path):
    folder = numbered_shards(tmp_path, [103])
    epochs = [together(folder, 2, 5, epoch=epoch)[0] for epoch in range(8)]
    assert len({frozenset(order) for order in epochs}) == 8
    assert together(folder, 2, 5, seed=1)[0] != epochs[0]
    loader = TokenLoader(folder, 5, rank=1, world_size=2)
    assert (len(loader), loader.dataloader.num_batches, loader.num_samples) == (10, 10, 100)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 5))
def test_set_epochs_go_on_through_the_data_and_none_repeats_a_sample(count, length, seed):
    order = EpochOrder(count, seed, length)
    epochs = [
        order.at(e, np.arange(length)).tolist() for e in range(min(12, 3 * count // length + 1))
    ]
    assert length > count or all(len(set(epoch)) == length for epoch in epochs)
    stream = [sample for epoch in epochs for sample in epoch]
    for start in range(0, len(stream) - count + 1, count):
        assert sorted(stream[start : start + count]) == list(range(count))


@given(st.integers(2, 3000), st.integers(0, 5), st.integers(0, 50))
def test_the_last_sample_is_never_the_same_in_two_epochs_running(count, seed, epoch):
    order, last = EpochOrder(count, seed, count), np.array([count - 1])
    assert order.at(epoch, last) != order.at(epoch + 1, last)


def test_a_large_epoch_is_a_permutation_that_keeps_blocks_and_mixes_shards():
    count = 400_003
    order = EpochOrder(count, 0, count).at(2, np.arange(count))
    assert (np.sort(order) == np.arange(count)).all()
    assert (np.diff(order) != 1).sum() < count / 30
    assert 12 <= len(set(order[:4096] // 8192)) <= 34


def test_a_finished_epoch_starts_again_unless_its_position_was_asked_for(tmp_path):
    loader = TokenLoader(numbered_shards(tmp_path, [12]), 4)
    order = numbers(loader)
    state = loader.state_dict()
    assert numbers(loader) == order
    loader.set_epoch(0)
    assert numbers(loader) == []
    loader.load_state_dict(state)
    assert numbers(loader) == []
    loader.set_epoch(1)
    assert len(numbers(loader)) == 12


def test_the_global_random_state_is_left_alone(tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    for workers in (0, 1):
        list(TokenLoader(numbered_shards(tmp_path, [12]), 4, workers=workers))
    assert states() == before


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": "1", "WORLD_SIZE": "3", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"},
        {"SLURM_PROCID": "1", "SLURM_NTASKS": "3"},
        {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "3"},
        {"PMI_RANK": "1", "PMI_SIZE": "3"},
    ],
)
def test_the_rank_is_found_from_the_launcher(tmp_path, monkeypatch, variables):
    folder = numbered_shards(tmp_path, [12])
    expected = numbers(TokenLoader(folder, 2, rank=1, world_size=3))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert numbers(TokenLoader(folder, 2)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be a whole number from 1"),
        ({"batch_size": 7, "rank": 0, "world_size": 2}, "too few for one batch"),
        ({"rank": 2, "world_size": 2}, "rank 2 is not one of"),
        ({"world_size": 2}, "Give both"),
        ({"rank": "0", "world_size": 2}, "rank must be a whole number"),
    ],
)
def test_arguments_that_cannot_work_are_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        TokenLoader(numbered_shards(tmp_path, [12]), **options)
