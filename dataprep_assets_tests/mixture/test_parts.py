"""A selection that is spread over many small parts, against the same selection in one part."""

import shutil
from functools import partial

import numpy as np
import pytest

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.rows import Workspace, rows_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture import step
from dataprep_assets.mixture.accounts import Counts, Size, SourceFile
from dataprep_assets.mixture.budget.cutoff import cutoffs
from dataprep_assets.mixture.parts import divide
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.mixtures import fill_at_random, published
from dataprep_assets_tests.support.project import jsonl


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_the_parts_change_no_byte_of_a_build(project, monkeypatch, seed):
    fill_at_random(project, seed)
    built(project)
    expected = published(project)
    for folder in ("datasets", "cache/mixture", "cache/shards"):
        shutil.rmtree(project.out / folder)
    monkeypatch.setattr(step, "Workspace", partial(Workspace, task_rows=29, limits=Limits(900, 4)))
    built(project)
    assert published(project) == expected


def test_a_file_of_many_blocks_gives_the_same_build_when_it_is_cut(project, monkeypatch):
    records = [
        {"text": prose(n, 1 + n % 3), "score": n % 7, "pad": "x" * 2000} for n in range(1600)
    ]
    project.put("a.jsonl", jsonl(records))
    project.put("../evals.jsonl", jsonl(records[5::400]))
    rules = {"where": "score > 1 AND words > 22", "decontaminate": "evals.jsonl"}
    clean = {"clean": {"gopher_quality": {"min_words": 20}}}
    project.configure(clean, rules | {"sequences_per_shard": 5000})
    built(project)
    expected = published(project)
    for folder in ("datasets", "cache/mixture", "cache/shards"):
        shutil.rmtree(project.out / folder)
    monkeypatch.setattr(step, "Workspace", partial(Workspace, task_rows=190))
    built(project)
    assert published(project) == expected


@pytest.mark.parametrize("unit", ["documents", "tokens"])
@pytest.mark.parametrize("rank_bits", [3, 64])
def test_a_cutoff_is_that_of_sorting_all_documents(tmp_path, pool, unit, rank_bits):
    random, space = np.random.default_rng(0), Workspace(pool, locate(str(tmp_path)), 8)
    ranks = random.integers(0, 1 << rank_bits, 3000, np.uint64)
    sizes, none = random.integers(1, 50, 3000), np.zeros(3000, np.uint8)
    columns = {"ranks": ranks, "sizes": sizes, "codes": none, "held_out": none > 0}
    file = SourceFile("web", "web", "a", "", Counts(3000, 0, 0, 3000, int(sizes.sum())))
    parts = [
        part.with_columns(**{name: one[part.numbers] for name, one in columns.items()})
        for part in divide([file], 1000, [], space.scratch)
    ]
    (found,) = cutoffs(parts, {"web": 1234}, {"web": Size(3000)}, unit, space).values()
    expected, total = [], 0
    for number in sorted(range(3000), key=lambda number: ranks[number]):
        if total < 1234:
            expected.append(number)
            total += sizes[number] if unit == "tokens" else 1
    assert np.flatnonzero(found.takes(ranks, np.arange(3000))).tolist() == sorted(expected)


@pytest.mark.parametrize("damage", [lambda data: data[:-24], lambda data: bytes(24) + data[24:]])
def test_damaged_rows_are_never_used(tmp_path, pool, damage):
    loads = [partial(list, [rows_of(np.arange(9), 7)])]
    with Workspace(pool, locate(str(tmp_path))).exchanged(loads, 2, [0, 9]) as (bucket,):
        (spill,) = (file for file in tmp_path.rglob("*") if file.is_file())
        spill.write_bytes(damage(spill.read_bytes()))
        with pytest.raises(DataprepError, match="a temporary file is damaged"):
            bucket.read()
