"""Decides which documents are held out for validation. It drops nothing.

A document is held out by the hash of its text, and takes with it those that differ only in white
space. A hash of the text without any white space would need no exchange, but would move nearly
every held-out document of an existing dataset. A conversation goes by its first prompt.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from dataprep_assets.compute.rows import RowBucket, Rows, rows_of
from dataprep_assets.dedup.exact import first_copies
from dataprep_assets.dedup.split_keys import HASH, KEY, SUFFIX, SplitKeys
from dataprep_assets.mixture.parts import Part, number_edges, shared_files
from dataprep_assets.mixture.rules.base import Rule, RuleInputs
from dataprep_assets.storage.columns import ColumnFile, to_numpy


class SplitRule(Rule):
    setting = "validation"
    needs = ("hashes",)

    def __init__(self) -> None:
        self.labels = {}

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        space, pool = inputs.space, inputs.space.pool
        if inputs.settings.holds_samples:
            return pool.map([partial(_by_prompt, p, inputs.settings.held_out_below) for p in parts])
        tasks = [task for task in inputs.task.inputs if isinstance(task.step, SplitKeys)]
        tables = [ColumnFile(task.cache.checked(SUFFIX)) for task in tasks]
        shared = shared_files(parts)
        for number, table in zip(
            shared, pool.map([tables[n].checked for n in shared]), strict=True
        ):
            tables[number] = table
        own = [{segment.file: tables[segment.file] for segment in part.segments} for part in parts]
        limit, pairs = inputs.settings.held_out_below, zip(parts, own, strict=True)
        parts = pool.map([partial(_with_keys, *pair, limit) for pair in pairs])
        loads = [partial(_distinct_keys, part) for part in parts]
        with space.exchanged(loads, 3, space.hash_edges(parts[-1].stop)) as by_key:
            loads = [partial(_moved, bucket) for bucket in by_key]
            with space.exchanged(loads, 1, number_edges(parts)) as moved:
                return pool.map([partial(_with_moved, *p) for p in zip(parts, moved, strict=True)])


def _by_prompt(part: Part, limit: int) -> Part:
    return part.with_columns(held_out=part["prompt"][:, 0] < limit).with_codes(part["codes"])


def _with_keys(part: Part, tables: Mapping[int, ColumnFile], limit: int) -> Part:
    lines, both = part["lines"], part["hashes"]
    for segment, own in part.slices():
        for places, run in tables[segment.file].runs(lines[own]):
            both[own][places] = rows_of(to_numpy(run[KEY]), to_numpy(run[HASH]))
    return part.with_columns(split_keys=both[:, 0], held_out=both[:, 1] < limit)


def _distinct_keys(part: Part) -> Iterator[Rows]:
    # Only the first of its kind in each part is sent, so no text can fill a bucket.
    rows = rows_of(part["split_keys"], part["held_out"], part.numbers)
    yield rows[first_copies(rows[:, :2]) == np.arange(len(rows))]


def _moved(bucket: RowBucket) -> Iterator[Rows]:
    """Yield the numbers of the documents for training that have a held-out document's key."""
    keys, is_held_out, numbers = bucket.read().T
    yield rows_of(numbers)[(is_held_out == 0) & np.isin(keys, keys[is_held_out == 1])]


def _with_moved(part: Part, moved: RowBucket) -> Part:
    keys = part["split_keys"]
    held_out = part["held_out"] | np.isin(keys, keys[moved.places_of(moved.read())])
    return part.with_columns(held_out=held_out).with_codes(part["codes"])
