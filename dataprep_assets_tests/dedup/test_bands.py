"""Groups and clusters from the exchange, against a plain search of the graph."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.dedup.bands import document_numbers, find_groups
from dataprep_assets.dedup.near import NONE, GroupFile, Members, clusters, roots_in
from dataprep_assets.storage.arrow_lists import list_array
from dataprep_assets.storage.checksums import CheckedFile, checksum_of
from dataprep_assets.storage.columns import ColumnFile, table_of, write_parquet
from dataprep_assets.storage.locate import locate


def checked(file):
    return CheckedFile(file, checksum_of(file))


def roots_of(folder, pool, keys, usable, limits, files=3):
    """`keys` has a row for each document. They are spread over some files, one of them empty."""
    root, signed, sizes, numbers = locate(str(folder)), [], [], []
    for number, part in enumerate([keys[:0], *np.array_split(keys, files)]):
        lines = np.arange(1, 2 * len(part), 2, dtype=np.uint64)
        offsets = keys.shape[1] * np.arange(len(part) + 1, dtype=np.int32)
        table = table_of(
            {"line": lines.astype(np.int64), "bands": list_array(offsets, part.ravel())}
        )
        write_parquet(file := root / f"signed-{number}", [table])
        signed.append(ColumnFile(checked(file)))
        sizes.append(part.size)
        numbers.append(document_numbers(number, lines))

    def output(number):
        return root / f"groups-{number}"

    space = Workspace(pool, root / "scratch", limits.task_bytes // 32, limits)
    found = find_groups(signed, sizes, output, space, int)
    groups = [GroupFile(checked(output(n)), count) for n, count in enumerate(found.groups)]
    names = np.concatenate(numbers)[usable]
    own = np.arange(len(names), dtype=np.uint64)
    ranges = [
        Members(int(some[0]), int(names[some[0]]), partial(tuple, [names[some], some]))
        for some in np.array_split(own, 7)
        if len(some)
    ] or [Members(0, 0, partial(tuple, [names, own]))]
    with clusters(ranges, len(names), groups, space) as buckets:
        roots = np.concatenate(list(map(roots_in, buckets)))
    return np.where(roots == NONE, own, roots)


def by_search(keys):
    holders, roots = defaultdict(list), {}
    for document, row in enumerate(keys):
        for key in row:
            holders[key].append(document)
    for first in range(len(keys)):
        pending = [first]
        while pending:
            if (document := pending.pop()) not in roots:
                roots[document] = first
                pending += [other for key in keys[document] for other in holders[key]]
    return [roots[document] for document in range(len(keys))]


@pytest.mark.parametrize("limits", [Limits(), Limits(2000, 256), Limits(1500, 3)])
def test_clusters_are_the_connected_usable_documents(tmp_path, pool, limits):
    random = np.random.default_rng(0)
    keys = random.choice(random.integers(0, 1 << 64, 2500, np.uint64), (400, 3))
    keys[::4, 0], keys[7, 1], keys[9, 1] = 0, (1 << 64) - 1, (1 << 64) - 1
    usable = random.random(400) < 0.8
    found = roots_of(tmp_path, pool, keys, usable, limits)
    assert found.tolist() == by_search(keys[usable].tolist())


def test_a_long_chain_in_any_order_is_one_cluster(tmp_path, pool):
    links = splitmix64(np.arange(1, 1002, dtype=np.uint64))
    keys = np.random.default_rng(0).permutation(np.column_stack([links[:-1], links[1:]]))
    assert roots_of(tmp_path, pool, keys, slice(None), Limits()).tolist() == [0] * 1000


def test_no_documents(tmp_path, pool):
    keys = np.empty((0, 14), np.uint64)
    assert roots_of(tmp_path, pool, keys, slice(None), Limits()).tolist() == []


@pytest.mark.slow
def test_a_million_copies_are_one_cluster(tmp_path, pool):
    keys = np.tile(np.array([5, 1 << 63], np.uint64), (1_000_000, 1))
    found = roots_of(tmp_path, pool, keys, slice(None), Limits(4 << 20))
    assert len(found) == 1_000_000
    assert not found.any()
